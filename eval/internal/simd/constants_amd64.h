// Each file that includes this gets its own copy of the constants.

DATA iota<>+0(SB)/8, $0x0000000100000000
DATA iota<>+8(SB)/8, $0x0000000300000002
DATA iota<>+16(SB)/8, $0x0000000500000004
DATA iota<>+24(SB)/8, $0x0000000700000006
DATA iota<>+32(SB)/8, $0x0000000900000008
DATA iota<>+40(SB)/8, $0x0000000b0000000a
DATA iota<>+48(SB)/8, $0x0000000d0000000c
DATA iota<>+56(SB)/8, $0x0000000f0000000e
GLOBL iota<>(SB), RODATA|NOPTR, $64

#define ONE       k<>+0(SB)
#define EXP1      k<>+4(SB)
#define EXP2      k<>+8(SB)
#define EXP3      k<>+12(SB)
#define EXP4      k<>+16(SB)
#define EXP5      k<>+20(SB)
#define EXP6      k<>+24(SB)
#define FLOOR     k<>+28(SB)
#define FLAT      k<>+32(SB)
#define LOWEST    k<>+36(SB)
#define MAGNITUDE k<>+40(SB)
#define VALUE     k<>+44(SB)
#define EIGHT     k<>+48(SB)
#define SIXTEEN   k<>+52(SB)

// 2^x is 1 + EXP1*x + ... + EXP6*x^6 for x from -0.5 to 0.5.
DATA ONE/4, $1.0
DATA EXP1/4, $0.69314720
DATA EXP2/4, $0.24022648
DATA EXP3/4, $0.055503325
DATA EXP4/4, $0.0096184374
DATA EXP5/4, $0.0013398874
DATA EXP6/4, $0.00015353362
DATA FLOOR/4, $-60.0
DATA FLAT/4, $1e-7
DATA LOWEST/4, $-3e38
DATA MAGNITUDE/4, $0x7fffffff
DATA VALUE/4, $0xfffff800 // the bits that don't hold an index
DATA EIGHT/4, $8
DATA SIXTEEN/4, $16
GLOBL k<>(SB), RODATA|NOPTR, $56

#define INDEX $0x7ff

// TILE loads a tile's arguments: out in DI, its stride in bytes in DX, a in SI,
// b in BX, and their length in bytes in CX.
#define TILE \
	MOVQ out_base+0(FP), DI; \
	MOVQ stride+24(FP), DX; \
	MOVQ a_base+32(FP), SI; \
	MOVQ a_len+40(FP), CX; \
	MOVQ b_base+56(FP), BX; \
	SHLQ $2, DX; \
	SHLQ $2, CX

// GREATEST leaves the greatest element of y, whose lower half is x, in all of x.
#define GREATEST(MAX, y, x, t) \
	VEXTRACTF128 $1, y, t; \
	MAX          t, x, x; \
	VPSHUFD      $0x4e, x, t; \
	MAX          t, x, x; \
	VPSHUFD      $0xb1, x, t; \
	MAX          t, x, x
