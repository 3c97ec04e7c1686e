// Decodes the text of PTX, as NVRTC writes it. What is not known ends the process, and says so.
#include <cstring>
#include <map>

#include "ptx.h"

std::vector<char>& local_memory = *new std::vector<char>;

namespace {

using Words = std::vector<std::string>;

// Splits at spaces and at the punctuation that only separates. Of the rest, each mark is a word.
Words split(const std::string& text) {
  Words words;
  for (size_t at = 0; at < text.size();) {
    size_t end = text.find_first_of(" \t\r\n,{}()[];:+|", at);
    if (text.compare(at, 2, "//") == 0) {
      end = text.find('\n', at);
    } else if (end > at || strchr("{}()[];:", text[at])) {
      end = std::max(end, at + 1);
      words.push_back(text.substr(at, end - at));
    }
    at = std::max(end, at + 1);
  }
  return words;
}

constexpr Word UNWRITTEN = 0x0101010101010101u * POISON;

class Decoder {
 public:
  Decoder(const std::string& ptx, const std::string& text) : ptx(ptx), words(split(text)) {
    function->slots.resize(FIRST_FREE_SLOT);
    function->slots[ALWAYS] = 1;
    for (auto [name, first] : {std::pair{"%tid.", TID}, {"%ntid.", NTID}, {"%ctaid.", CTAID},
                               {"%nctaid.", NCTAID}}) {
      for (Slot axis = 0; axis < 3; ++axis) slots[name + std::string(1, 'x' + axis)] = first + axis;
    }
  }

  // The text starts after `.entry` or `.func`.
  std::unique_ptr<Function> run() {
    if (peek() == "(") function->results = declared_list();
    next();
    function->arguments = declared_list();
    while (peek() == ".maxntid" || peek() == ".minnctapersm" || isdigit(peek()[0])) next();
    while (at < words.size()) statement();
    function->code.push_back({Instruction::RETURN});
    for (auto [index, label] : branches) function->code[index].number = labels.at(label);
    function->shared.resize((function->shared.size() + 15) / 16 * 16);
    function->static_shared = function->shared.size();
    if (dynamic_shared) function->slots[dynamic_shared] = function->static_shared;
    return std::move(function);
  }

 private:
  const std::string& peek() { return words.at(at); }
  const std::string& next() { return words.at(at++); }
  bool take(const char* word) { return at < words.size() && peek() == word && ++at; }

  // As in `.param .align 8 .b8 name[24]`, after the name of the space.
  Parameter declared(std::vector<char>& space) {
    size_t alignment = take(".align") ? stoul(next()) : 8, size = stoul(next().substr(2)) / 8;
    std::string name = next();
    if (take("[")) size *= stoul(next()), next();
    size_t offset = (space.size() + alignment - 1) / alignment * alignment;
    space.resize(offset + size);
    return variables[name] = Parameter{offset, size};
  }

  std::vector<Parameter> declared_list() {
    std::vector<Parameter> list;
    for (next(); take(".param");) list.push_back(declared(function->parameters));
    next();
    return list;
  }

  std::vector<Parameter> named_list() {
    std::vector<Parameter> list;
    for (next(); !take(")");) list.push_back(variables.at(next()));
    return list;
  }

  Slot slot_of(std::string word) {
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
      if (auto found = scope->find(word); found != scope->end()) return found->second;
    }
    if (auto variable = variables.find(word); variable != variables.end()) {
      word = std::to_string(variable->second.offset);
    }
    auto [found, is_new] = slots.emplace(word, function->slots.size());
    if (is_new) function->slots.push_back(first_value(word));
    return found->second;
  }

  Word first_value(const std::string& word) {
    if (word[0] == '%' && isdigit(word.back())) return UNWRITTEN;
    if (word[0] != '-' && !isdigit(word[0])) return address_of(word);
    bool is_float = word.size() > 2 && word[0] == '0' && strchr("fd", word[1]);
    return is_float ? stoull(word.substr(2), nullptr, 16) : stoull(word, nullptr, 0);
  }

  // A variable of the module: shared memory, or a table of bytes.
  Word address_of(const std::string& name) {
    size_t found = ptx.find(".b8 " + name + "[");
    if (found == std::string::npos) violation("PTX: `%s` is not known", name.c_str());
    size_t start = ptx.rfind('\n', found);
    Decoder line(ptx, ptx.substr(start, ptx.find(';', found) - start));
    if (line.take(".extern")) return dynamic_shared = function->slots.size();
    if (line.next() == ".shared") return line.declared(function->shared).offset;
    std::vector<char> table;
    line.declared(table);
    line.next(), line.next();
    for (char& byte : table) byte = line.peek() == "}" ? 0 : stoi(line.next());
    return add_table(table);
  }

  void statement() {
    std::string word = next();
    if (word == "{") return void(scopes.emplace_back());
    if (word == "}") return scopes.pop_back();
    if (take(":")) return void(labels[word] = function->code.size());
    if (word == ".param") declared(function->parameters);
    else if (word == ".shared") declared(function->shared);
    else if (word == ".local") declared(local_memory);
    else if (word == ".reg") declare_registers();
    else if (word != ".pragma") function->code.push_back(instruction(word));
    while (next() != ";") {
    }
  }

  // Those that are named one by one hide any others of their names.
  void declare_registers() {
    for (next(); peek() != ";" && peek().back() != '>'; function->slots.push_back(UNWRITTEN)) {
      scopes.back()[next()] = function->slots.size();
    }
  }

  Instruction instruction(std::string opcode) {
    Instruction decoded;
    if (opcode[0] == '@') {
      decoded.expected = opcode[1] != '!';
      decoded.guard = slot_of(opcode.substr(opcode.find('%')));
      opcode = next();
    }
    if (opcode == "ret") {
      decoded.flow = Instruction::RETURN;
    } else if (opcode == "bar.sync") {
      decoded.flow = Instruction::BARRIER;
      function->has_barrier = true;
    } else if (opcode == "shfl.sync.bfly.b32") {
      decoded.flow = Instruction::SHUFFLE;
      function->has_barrier = true;
      read_operands(decoded);
    } else if (opcode == "mov.b64" && (peek() == "{" || words.at(at + 1) == "{")) {
      decoded.step = step_of(peek() == "{" ? "unpack" : "pack");
      read_operands(decoded);
    } else if (opcode == "bra" || opcode == "bra.uni") {
      decoded.flow = Instruction::BRANCH;
      branches.emplace_back(function->code.size(), next());
    } else if (opcode == "call.uni") {
      decoded.flow = Instruction::CALL;
      decoded.number = function->calls.size();
      function->calls.push_back(call());
    } else if ((decoded.step = step_of(opcode))) {
      read_operands(decoded);
    } else {
      violation("PTX: the instruction `%s` is not known", opcode.c_str());
    }
    return decoded;
  }

  void read_operands(Instruction& decoded) {
    std::vector<Slot> operands;
    while (peek() != ";") {
      if (take("[")) {
        operands.insert(operands.begin(), slot_of(next()));
        if (!take("]")) decoded.number = stoll(next()), next();
      } else if (!take("{") && !take("}")) {
        operands.push_back(slot_of(next()));
      }
    }
    if (operands.size() > std::size(decoded.operands)) violation("PTX: too many operands");
    std::copy(operands.begin(), operands.end(), decoded.operands);
    decoded.count = operands.size();
  }

  Call call() {
    Call call;
    if (peek() == "(") call.results = named_list();
    std::string name = next();
    call.callee = decode(ptx, name);
    if (!call.callee || call.callee->has_barrier) violation("PTX: cannot call %s", name.c_str());
    call.arguments = named_list();
    return call;
  }

  const std::string& ptx;
  Words words;
  size_t at = 0;
  std::unique_ptr<Function> function = std::make_unique<Function>();
  std::map<std::string, Slot> slots;
  std::vector<std::map<std::string, Slot>> scopes;
  Slot dynamic_shared = 0;
  std::map<std::string, Parameter> variables;
  std::map<std::string, size_t> labels;
  std::vector<std::pair<size_t, std::string>> branches;
};

}  // namespace

std::unique_ptr<Function> decode(const std::string& ptx, const std::string& name) {
  // A definition has `(` right after its name, and a declaration or a call does not.
  size_t found = ptx.find(" " + name + "(");
  if (found == std::string::npos) return nullptr;
  size_t line = ptx.rfind('\n', found);
  size_t start = ptx.find(' ', std::min(ptx.find(".entry", line), ptx.find(".func", line)));
  return Decoder(ptx, ptx.substr(start, ptx.find("\n}", found) - start)).run();
}
