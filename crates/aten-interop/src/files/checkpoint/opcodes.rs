//! The opcodes, under their names in Python's `pickletools`.

macro_rules! opcodes {
    ($($name:ident $code:literal)+) => { $(pub const $name: u8 = $code;)+ };
}

opcodes! {
    PROTO 0x80 FRAME 0x95 STOP b'.' MARK b'(' POP b'0' POP_MARK b'1' DUP b'2'
    NONE b'N' NEWTRUE 0x88 NEWFALSE 0x89 FLOAT b'F' BINFLOAT b'G'
    INT b'I' LONG b'L' BININT b'J' BININT1 b'K' BININT2 b'M' LONG1 0x8a LONG4 0x8b
    UNICODE b'V' SHORT_BINUNICODE 0x8c BINUNICODE b'X' BINUNICODE8 0x8d
    STRING b'S' SHORT_BINSTRING b'U' BINSTRING b'T'
    SHORT_BINBYTES b'C' BINBYTES b'B' BINBYTES8 0x8e BYTEARRAY8 0x96 READONLY_BUFFER 0x98
    EMPTY_TUPLE b')' TUPLE b't' TUPLE1 0x85 TUPLE3 0x87
    EMPTY_LIST b']' LIST b'l' APPEND b'a' APPENDS b'e' EMPTY_SET 0x8f FROZENSET 0x91
    ADDITEMS 0x90 EMPTY_DICT b'}' DICT b'd' SETITEM b's' SETITEMS b'u'
    PUT b'p' BINPUT b'q' LONG_BINPUT b'r' MEMOIZE 0x94 GET b'g' BINGET b'h' LONG_BINGET b'j'
    GLOBAL b'c' STACK_GLOBAL 0x93 EXT1 0x82 EXT4 0x84
    INST b'i' OBJ b'o' REDUCE b'R' NEWOBJ 0x81 NEWOBJ_EX 0x92 BUILD b'b'
    PERSID b'P' BINPERSID b'Q'
}
