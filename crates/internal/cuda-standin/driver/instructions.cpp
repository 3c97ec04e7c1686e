// What each instruction does, by NVIDIA's reference of PTX. A float result that is not a number
// loses its sign and payload, as it may on a device. An approximate one is exact.
#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "half.h"
#include "ptx.h"

namespace {

template <class T>
T from_word(Word word) {
  if constexpr (std::is_floating_point_v<T>) {
    T value;
    memcpy(&value, &word, sizeof value);
    return value;
  } else {
    return std::is_same_v<T, bool> ? T(word & 1) : T(word);
  }
}

template <class T>
Word to_word(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    Word word = 0;
    memcpy(&word, &value, sizeof value);
    return std::isnan(value) ? ~Word(0) >> (65 - 8 * sizeof value) : word;
  } else {
    return value;
  }
}

// A step whose result is `expression`, of the operands `A` to `C` as values of type `T`.
#define OPERAND(type, n) from_word<type>(slots[it.operands[n]])
#define A OPERAND(T, 1)
#define B OPERAND(T, 2)
#define C OPERAND(T, 3)
#define GIVES(type, ...)                                           \
  Step([](const Instruction& it, Word* slots, Function&) {         \
    slots[it.operands[0]] = to_word(static_cast<type>(__VA_ARGS__)); \
  })

// Calls `choose` with a value of the type that `name` names. Untyped bits are unsigned.
template <class Choose>
Step with_type(const std::string& name, Choose choose) {
  if (name == "pred") return choose(bool());
  if (name == "u8" || name == "b8") return choose(uint8_t());
  if (name == "u16" || name == "b16") return choose(uint16_t());
  if (name == "u32" || name == "b32") return choose(uint32_t());
  if (name == "u64" || name == "b64") return choose(uint64_t());
  if (name == "s8") return choose(int8_t());
  if (name == "s16") return choose(int16_t());
  if (name == "s32") return choose(int32_t());
  if (name == "s64") return choose(int64_t());
  if (name == "f32") return choose(float());
  if (name == "f64") return choose(double());
  return nullptr;
}

uint32_t permute_bytes(Word both, uint32_t selector) {
  uint32_t result = 0;
  for (int byte = 0; byte < 4; ++byte, selector >>= 4) {
    uint32_t value = both >> 8 * (selector & 7) & 0xff;
    result |= (selector & 8 ? (value >> 7) * 0xff : value) << 8 * byte;
  }
  return result;
}

Word field_mask(uint8_t length) { return length < 64 ? (Word(1) << length) - 1 : ~Word(0); }
Word shifted_left(Word value, uint32_t by) { return by < 64 ? value << by : 0; }

// Extended by its top bit if `T` is signed.
template <class T>
T field(T value, uint8_t first, uint8_t length) {
  constexpr int BITS = 8 * sizeof(T);
  int spare = BITS - std::min<int>(length, BITS);
  return length == 0 ? 0 : T(Word(__int128(value) >> std::min<int>(first, BITS)) << spare) >> spare;
}

enum Term { SUM, DIFFERENCE, LOW_PRODUCT, HIGH_PRODUCT };

// The additions of 32 bits that make wider ones.
template <Term TERM, bool TAKES_CARRY, bool GIVES_CARRY>
void carrying(const Instruction& it, Word* slots, Function&) {
  Word a = OPERAND(uint32_t, 1), b = OPERAND(uint32_t, 2), carry = TAKES_CARRY ? slots[CARRY] : 0;
  Word result = TERM == SUM          ? a + b + carry
                : TERM == DIFFERENCE ? a - b - carry
                                     : uint32_t(a * b >> (TERM == HIGH_PRODUCT ? 32 : 0)) + carry + OPERAND(uint32_t, 3);
  slots[it.operands[0]] = uint32_t(result);
  if (GIVES_CARRY) slots[CARRY] = result >> 32 & 1;
}

template <Term TERM>
Step carrying_step(const std::string& opcode, const std::string& name, const std::string& part) {
  if (opcode == name + part + ".cc.u32") return carrying<TERM, false, true>;
  if (opcode == name + "c" + part + ".cc.u32") return carrying<TERM, true, true>;
  return opcode == name + "c" + part + ".u32" ? carrying<TERM, true, false> : nullptr;
}

template <class T>
Step integer_step(const std::string& name) {
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
  static constexpr uint32_t BITS = 8 * sizeof(T);
  if (name == "add") return GIVES(T, Word(A) + Word(B));
  if (name == "sub") return GIVES(T, Word(A) - Word(B));
  if (name == "neg") return GIVES(T, -Word(A));
  if (name == "mul.lo") return GIVES(T, Word(A) * Word(B));
  if (name == "mul.hi") return GIVES(T, Wide(A) * B >> BITS);
  if (name == "mul.wide") return GIVES(Word, Word(A) * Word(B));
  if (name == "mad.lo") return GIVES(T, Word(A) * Word(B) + Word(C));
  if (name == "mad.wide") return GIVES(Word, Word(A) * Word(B) + OPERAND(Word, 3));
  if (name == "abs") return GIVES(T, Wide(A) < Wide(1) ? -Word(A) : Word(A));
  if (name == "clz") return GIVES(uint32_t, A == 0 ? BITS : __builtin_clzll(Word(A) << (64 - BITS)));
  if (name == "div") return GIVES(T, B == 0 ? Wide(-1) : Wide(A) / B);
  if (name == "rem") return GIVES(T, B == 0 ? Wide(-1) : Wide(A) % B);
  if (name == "min") return GIVES(T, std::min(A, B));
  if (name == "max") return GIVES(T, std::max(A, B));
  if (name == "not") return GIVES(T, ~Word(A));
  if (name == "shl") return GIVES(T, shifted_left(A, OPERAND(uint32_t, 2)));
  if (name == "shr") return GIVES(T, Wide(A) >> std::min(OPERAND(uint32_t, 2), BITS));
  if (name == "bfe") return GIVES(T, field<T>(A, B, C));
  if (std::is_signed_v<T>) return nullptr;
  if (name == "prmt") return GIVES(T, permute_bytes(Word(B) << 32 | A, C));
  if (name == "bfi") {
    return GIVES(T, B ^ ((B ^ shifted_left(A, uint8_t(C))) &
                         shifted_left(field_mask(OPERAND(uint8_t, 4)), uint8_t(C))));
  }
  return nullptr;
}

template <class T>
T flushed(T value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(T(0), value) : value;
}

template <class T>
T rounded_fma(int direction, volatile T a, volatile T b, volatile T c) {
  std::fesetround(direction);
  volatile T result = std::fma(a, b, c);
  std::fesetround(FE_TONEAREST);
  return result;
}

template <class T>
Step float_step(const std::string& name) {
  if (name == "abs") return GIVES(Word, OPERAND(Word, 1) & ~(Word(1) << (8 * sizeof(T) - 1)));
  if (name == "neg") return GIVES(Word, OPERAND(Word, 1) ^ Word(1) << (8 * sizeof(T) - 1));
  if (name == "min") return GIVES(T, std::fmin(A, B));
  if (name == "max") return GIVES(T, std::fmax(A, B));
  if (name == "div.rn" || name == "div.approx") return GIVES(T, A / B);
  if (name == "rcp.rn") return GIVES(T, 1 / A);
  if (name == "sqrt.rn") return GIVES(T, std::sqrt(A));
  if (name == "ex2.approx") return GIVES(T, std::exp2(A));
  if (name == "lg2.approx") return GIVES(T, std::log2(A));
  if (name == "rcp.approx.ftz") return GIVES(T, flushed(1 / flushed(A)));
  if (name == "rsqrt.approx.ftz") return GIVES(T, 1 / std::sqrt(flushed(A)));
  if (name == "ex2.approx.ftz") return GIVES(T, flushed(std::exp2(flushed(A))));
  if (name == "lg2.approx.ftz") return GIVES(T, std::log2(flushed(A)));
  if (name == "fma.rm") return GIVES(T, rounded_fma(FE_DOWNWARD, A, B, C));
  if (name == "fma.rz") return GIVES(T, rounded_fma(FE_TOWARDZERO, A, B, C));
  if (name == "add.rz") return GIVES(T, rounded_fma(FE_TOWARDZERO, A, T(1), B));
  if (name == "mul.rz") return GIVES(T, rounded_fma(FE_TOWARDZERO, A, B, T(-0.0)));
  if (name == "setp.nan") return GIVES(bool, std::isunordered(A, B));
  if (name == "setp.num") return GIVES(bool, !std::isunordered(A, B));
  if (name == "add" || name == "add.rn") return GIVES(T, A + B);
  if (name == "sub" || name == "sub.rn") return GIVES(T, A - B);
  if (name == "mul" || name == "mul.rn") return GIVES(T, A * B);
  if (name == "fma.rn") return GIVES(T, std::fma(A, B, C));
  if (name == "setp.ne") return GIVES(bool, std::islessgreater(A, B));
  if (name == "setp.neu") return GIVES(bool, A != B);
  if (name == "setp.ltu") return GIVES(bool, !(A >= B));
  if (name == "setp.leu") return GIVES(bool, !(A > B));
  if (name == "setp.gtu") return GIVES(bool, !(A <= B));
  if (name == "setp.geu") return GIVES(bool, !(A < B));
  return nullptr;
}

// `name` is the opcode without its type.
template <class T>
Step arithmetic_step(const std::string& name) {
  // These move bits, even those of a NaN.
  if (name == "mov" || name == "cvta.to.global" || name == "cvta.local" || name == "cvta.to.local") return GIVES(Word, OPERAND(Word, 1));
  if (name == "selp") return GIVES(Word, OPERAND(Word, OPERAND(bool, 3) ? 1 : 2));
  if (name == "setp.eq") return GIVES(bool, A == B);
  if (name == "setp.lt") return GIVES(bool, A < B);
  if (name == "setp.le") return GIVES(bool, A <= B);
  if (name == "setp.gt") return GIVES(bool, A > B);
  if (name == "setp.ge") return GIVES(bool, A >= B);
  if constexpr (std::is_floating_point_v<T>) {
    return float_step<T>(name);
  } else {
    if (name == "setp.ne") return GIVES(bool, A != B);
    if (name == "and") return GIVES(T, A & B);
    if (name == "or") return GIVES(T, A | B);
    if (name == "xor") return GIVES(T, A ^ B);
    if constexpr (std::is_same_v<T, bool>) return name == "not" ? GIVES(T, !A) : nullptr;
    else return integer_step<T>(name);
  }
}

template <class To, class From>
To saturated(From value) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value)) {
    return sizeof(To) == 8 || sizeof(From) == 8 ? To(Word(1) << (8 * sizeof(To) - 1)) : To(0);
  }
  if (value <= From(Limits::min())) return Limits::min();
  return value >= From(Limits::max()) ? Limits::max() : To(value);
}

// `name` is the opcode without its two types.
template <class To, class T>
Step conversion_step(const std::string& name) {
  if constexpr (std::is_floating_point_v<T> && std::is_integral_v<To>) {
    if (name == "cvt.rni") return GIVES(To, saturated<To>(std::nearbyint(A)));
    return name == "cvt.rzi" ? GIVES(To, saturated<To>(A)) : nullptr;
  } else {
    if constexpr (std::is_floating_point_v<T>) {
      if (name == "cvt.rni") return GIVES(To, std::nearbyint(A));
      if (name == "cvt.rzi") return GIVES(To, std::trunc(A));
      if (name == "cvt.rmi") return GIVES(To, std::floor(A));
      if (name == "cvt.rpi") return GIVES(To, std::ceil(A));
      if (name == "cvt.sat") return GIVES(To, A > 0 ? std::min(A, T(1)) : 0);
    }
    return name == "cvt" || name == "cvt.rn" ? GIVES(To, A) : nullptr;
  }
}

char* within(std::vector<char>& space, Address address, size_t bytes) {
  if (address % bytes != 0 || address > space.size() || bytes > space.size() - address) {
    violation("%zu bytes at %zu are misaligned, or outside a shared or parameter space of %zu", bytes,
              size_t(address), space.size());
  }
  return &space[address];
}

enum Space { GLOBAL, SHARED, LOCAL, PARAMETER };

template <class T, Space SPACE, bool IS_LOAD>
void access(const Instruction& it, Word* slots, Function& function) {
  Address address = slots[it.operands[0]] + it.number;
  size_t bytes = sizeof(T) * (it.count - 1);
  char* next = SPACE == GLOBAL   ? global_access(address, bytes)
               : SPACE == SHARED ? within(function.shared, address, bytes)
               : SPACE == LOCAL  ? within(local_memory, address, bytes)
                                 : within(function.parameters, address, bytes);
  for (int element = 1; element < it.count; ++element, next += sizeof(T)) {
    Word& slot = slots[it.operands[element]];
    if constexpr (IS_LOAD) {
      std::conditional_t<std::is_integral_v<T>, T, Word> value = 0;
      memcpy(&value, next, sizeof(T));
      slot = value;
    } else {
      memcpy(next, &slot, sizeof(T));
    }
  }
}

template <class T>
Step access_step(std::string name) {
  name = name.substr(0, name.find(".v"));
  if (name == "ld.local") return access<T, LOCAL, true>;
  if (name == "st.local") return access<T, LOCAL, false>;
  if (name == "ld.global" || name == "ld.global.nc") return access<T, GLOBAL, true>;
  if (name == "st.global") return access<T, GLOBAL, false>;
  if (name == "ld.shared") return access<T, SHARED, true>;
  if (name == "st.shared") return access<T, SHARED, false>;
  if (name == "ld.param") return access<T, PARAMETER, true>;
  if (name == "st.param") return access<T, PARAMETER, false>;
  return nullptr;
}

// Its operands are the address, the old value, and then what it takes.
template <class T, T (*CHANGE)(T, T, T)>
void atomic(const Instruction& it, Word* slots, Function&) {
  T& place = *reinterpret_cast<T*>(global_access(slots[it.operands[0]] + it.number, sizeof(T)));
  slots[it.operands[1]] = to_word(std::exchange(place, CHANGE(place, B, C)));
}

template <class T> T added(T old, T value, T) { return old + value; }
template <class T> T raised(T old, T value, T) { return std::max(old, value); }
template <class T> T swapped(T old, T expected, T value) { return old == expected ? value : old; }

template <class T>
Step atomic_step(const std::string& name) {
  if (name == "atom.global.add") return atomic<T, added<T>>;
  if (name == "atom.global.max") return atomic<T, raised<T>>;
  return name == "atom.global.cas" ? atomic<T, swapped<T>> : nullptr;
}

// Takes the last part off an opcode.
std::string pop(std::string& name) {
  size_t dot = name.rfind('.');
  std::string last = name.substr(dot + 1);
  name = name.substr(0, dot);
  return last;
}

}  // namespace

Step step_of(const std::string& opcode) {
  if (opcode == "cvt.rn.f16.f32") return GIVES(uint16_t, round_to_half(OPERAND(float, 1)));
  if (opcode == "cvt.f32.f16") return GIVES(float, half_value(OPERAND(uint16_t, 1)));
  if (opcode == "pack") return GIVES(Word, OPERAND(uint32_t, 1) | OPERAND(Word, 2) << 32);
  if (opcode == "unpack") {
    return [](const Instruction& it, Word* slots, Function&) {
      Word both = OPERAND(Word, 2);
      slots[it.operands[0]] = uint32_t(both), slots[it.operands[1]] = both >> 32;
    };
  }
  for (Step step : {carrying_step<SUM>(opcode, "add", ""), carrying_step<DIFFERENCE>(opcode, "sub", ""),
                    carrying_step<LOW_PRODUCT>(opcode, "mad", ".lo"),
                    carrying_step<HIGH_PRODUCT>(opcode, "mad", ".hi")}) {
    if (step) return step;
  }
  std::string name = opcode, family = opcode.substr(0, opcode.find('.'));
  return with_type(pop(name), [&](auto from) {
    using T = decltype(from);
    if (family == "ld" || family == "st") return access_step<T>(name);
    if (family == "atom") return atomic_step<T>(name);
    if (family != "cvt") return arithmetic_step<T>(name);
    return with_type(pop(name), [&](auto to) { return conversion_step<decltype(to), T>(name); });
  });
}
