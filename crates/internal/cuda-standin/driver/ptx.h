// PTX, decoded for the interpreter. Each operand is a slot in a thread's file of 64-bit registers,
// which holds the constants too.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "standin.h"

using Word = uint64_t;
using Slot = uint32_t;

// The first slots of every file. Each special register has an x, a y and a z.
enum : Slot { TID = 0, NTID = 3, CTAID = 6, NCTAID = 9, ALWAYS = 12, CARRY, FIRST_FREE_SLOT };

struct Instruction;
struct Function;
using Step = void (*)(const Instruction&, Word* slots, Function&);

// A variable in a function's parameter space.
struct Parameter {
  size_t offset, size;
};

struct Call {
  std::unique_ptr<Function> callee;
  std::vector<Parameter> arguments, results;
};

struct Instruction {
  enum Flow : uint8_t { NEXT, BRANCH, BARRIER, SHUFFLE, CALL, RETURN } flow = NEXT;
  // It runs if the predicate in `guard` has this value.
  bool expected = true;
  uint8_t count = 0;
  Slot guard = ALWAYS;
  // In the order of the text, but an access has its address first and then its vector's elements.
  Slot operands[6] = {};
  // An access's displacement, a branch's target, or a call's number.
  int64_t number = 0;
  Step step = nullptr;
};

struct Function {
  std::vector<Instruction> code;
  std::vector<Call> calls;
  std::vector<Parameter> arguments, results;
  // A thread's file at its start.
  std::vector<Word> slots;
  // Threads run one at a time, and no barrier is within a call, so one of each is enough.
  std::vector<char> parameters, shared;
  // Where the shared memory that a launch asks for starts.
  size_t static_shared = 0;
  // Whether its threads wait for each other, at a barrier or a shuffle.
  bool has_barrier = false;
};

// The entry or function of this name, if there is one.
std::unique_ptr<Function> decode(const std::string& ptx, const std::string& name);

// What an instruction such as `mul.wide.u32` does, if it is known.
Step step_of(const std::string& opcode);

// The local variables of all functions. None is used across a barrier.
extern std::vector<char>& local_memory;

// The host's view of an aligned access by the running kernel.
char* global_access(Address address, size_t bytes);
