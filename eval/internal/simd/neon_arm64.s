#include "textflag.h"

// Go's assembler lacks most vector arithmetic, so it is encoded here. Registers
// go by number, in Go's order: FSUB(m, n, d) is Vd = Vn - Vm, on four floats.
#define OP(code, m, n, d) WORD $(code | (m)<<16 | (n)<<5 | (d))

#define FADD(m, n, d)   OP(0x4e20d400, m, n, d)
#define FADDP(m, n, d)  OP(0x6e20d400, m, n, d)
#define FSUB(m, n, d)   OP(0x4ea0d400, m, n, d)
#define FMUL(m, n, d)   OP(0x6e20dc00, m, n, d)
#define FDIV(m, n, d)   OP(0x6e20fc00, m, n, d)
#define FMLA(m, n, d)   OP(0x4e20cc00, m, n, d)
#define FMLS(m, n, d)   OP(0x4ea0cc00, m, n, d)
#define FABD(m, n, d)   OP(0x6ea0d400, m, n, d)
#define FMIN(m, n, d)   OP(0x4ea0f400, m, n, d)
#define FMAXNM(m, n, d) OP(0x4e20c400, m, n, d)
#define FCMGT(m, n, d)  OP(0x6ea0e400, m, n, d)
#define IADD(m, n, d)   OP(0x4ea08400, m, n, d)
#define ISUB(m, n, d)   OP(0x6ea08400, m, n, d)
#define OR(m, n, d)     OP(0x4ea01c00, m, n, d)
#define XOR(m, n, d)    OP(0x6e201c00, m, n, d)
#define SMLAL(m, n, d)  OP(0x0e608000, m, n, d)
#define SMLAL2(m, n, d) OP(0x4e608000, m, n, d)
#define FRINTN(n, d)    OP(0x4e218800, 0, n, d)
#define FCVTNS(n, d)    OP(0x4e21a800, 0, n, d)
#define SCVTF(n, d)     OP(0x4e21d800, 0, n, d)
#define FMAXV(n, d)     OP(0x6e30f800, 0, n, d)
#define SHL23(n, d)     OP(0x4f375400, 0, n, d)

// FILL sets each element of v to a float constant or argument.
#define FILL(value, v) FMOVS value, F31; VDUP V31.S[0], v.S4

#define ZERO(d) XOR(d, d, d)

// Sixteen lanes take four registers. EACH does one thing to each.
#define EACH(DO) DO(0); DO(1); DO(2); DO(3)

#define LOW  [V0.S4, V1.S4, V2.S4, V3.S4]
#define NEXT [V4.S4, V5.S4, V6.S4, V7.S4]
#define COLS [V16.S4, V17.S4, V18.S4, V19.S4]
#define MORE [V20.S4, V21.S4, V22.S4, V23.S4]

// A tile is summed four rows at a time in V0 to V15, with a column of b in COLS and
// the four rows' elements in MORE. TILE puts out in R0, its stride in R1, a in R2 and b in R3.
#define TILE \
	MOVD out_base+0(FP), R0; \
	MOVD stride+24(FP), R1; \
	MOVD a_base+32(FP), R2; \
	MOVD b_base+56(FP), R3; \
	LSL  $2, R1; \
	MOVD $4, R4; \
	ZERO(30)

#define CLEAR(r) ZERO(4*r); ZERO(4*r+1); ZERO(4*r+2); ZERO(4*r+3)
#define START    EACH(CLEAR); MOVD R2, R5; MOVD R3, R6; MOVD a_len+40(FP), R7

#define COLUMN(ROW) \
	VLD1.P 64(R6), COLS; \
	VLD4R  (R5), MORE; \
	EACH(ROW); \
	ADD    $64, R5; \
	SUBS   $16, R7

#define FINISH \
	VST1.P LOW, (R0)(R1); \
	VST1.P NEXT, (R0)(R1); \
	VST1.P [V8.S4, V9.S4, V10.S4, V11.S4], (R0)(R1); \
	VST1.P [V12.S4, V13.S4, V14.S4, V15.S4], (R0)(R1); \
	ADD    $16, R2; \
	SUBS   $1, R4

#define ACROSS(DO, r) DO(r, 0); DO(r, 1); DO(r, 2); DO(r, 3)

#define SQUARE(r, c) FSUB(20+r, 16+c, 24+c); FMLA(24+c, 24+c, 4*r+c)
#define SQUARES(r)   ACROSS(SQUARE, r)

TEXT ·squaresVector(SB), NOSPLIT, $0-80
	TILE

rows:
	START

column:
	COLUMN(SQUARES)
	BGT column
	FINISH
	BNE rows
	RET

#define DOT(r, c) FMLA(20+r, 16+c, 4*r+c)
#define DOTS(r)   ACROSS(DOT, r)

TEXT ·dotsVector(SB), NOSPLIT, $0-80
	TILE

rows:
	START

column:
	COLUMN(DOTS)
	BGT column
	FINISH
	BNE rows
	RET

// FMAXNM gives zero in place of NaN.
#define GAP(r, c) FABD(20+r, 16+c, 24+c); FMAXNM(30, 24+c, 24+c); FMLA(28, 24+c, 4*r+c)
#define GAPS(r)   ACROSS(GAP, r)

TEXT ·manhattanVector(SB), NOSPLIT, $0-104
	TILE

rows:
	START
	MOVD weights_base+80(FP), R8

column:
	VLD1R.P 4(R8), [V28.S4]
	COLUMN(GAPS)
	BGT     column
	FINISH
	BNE     rows
	RET

// The first and second halves of b's pairs are in V16 and V17 for eight rows, and V18 and V19
// for the rest. Those of a's four rows are in V20 to V27.
#define HALF(r, h)  SMLAL(20+2*r+h, 16+h, 4*r); SMLAL2(20+2*r+h, 16+h, 4*r+1); SMLAL(20+2*r+h, 18+h, 4*r+2); SMLAL2(20+2*r+h, 18+h, 4*r+3)
#define PRODUCTS(r) HALF(r, 0); HALF(r, 1)

// The factors and addends of b are in COLS and MORE, and those of one row of a in V28 and V29.
#define TERM(r, c) SCVTF(4*r+c, 24); FMUL(16+c, 24, 24); FADD(29, 20+c, 25); FMLA(28, 24, 25); FMAXNM(30, 25, 4*r+c)
#define TERMS(r)   VLD1R.P 4(R8), [V28.S4]; VLD1R.P 4(R9), [V29.S4]; ACROSS(TERM, r)

TEXT ·productsVector(SB), NOSPLIT, $0-96
	TILE
	MOVD ta+80(FP), R8
	MOVD tb+88(FP), R10
	ADD  $64, R8, R9
	ADD  $64, R10, R11

rows:
	START

column:
	VLD2.P  32(R6), [V16.H8, V17.H8]
	VLD2.P  32(R6), [V18.H8, V19.H8]
	VLD4R.P 8(R5), [V20.H8, V21.H8, V22.H8, V23.H8]
	VLD4R   (R5), [V24.H8, V25.H8, V26.H8, V27.H8]
	EACH(PRODUCTS)
	ADD     $56, R5
	SUBS    $16, R7
	BGT     column
	VLD1    (R10), COLS
	VLD1    (R11), MORE
	EACH(TERMS)
	FINISH
	BNE     rows
	RET

// Each turn reads four columns of four rows, as the lanes of LOW, and writes them as rows.
TEXT ·transposeVector(SB), NOSPLIT, $0-56
	MOVD out_base+0(FP), R0
	MOVD stride+24(FP), R1
	MOVD in_base+32(FP), R2
	LSL  $2, R1
	MOVD $4, R3

strip:
	MOVD R2, R5
	MOVD R0, R6
	MOVD $4, R4

block:
	VLD1.P (R5)(R1), [V0.S4]
	VLD1.P (R5)(R1), [V1.S4]
	VLD1.P (R5)(R1), [V2.S4]
	VLD1.P (R5)(R1), [V3.S4]
	VTRN1  V1.S4, V0.S4, V4.S4
	VTRN2  V1.S4, V0.S4, V5.S4
	VTRN1  V3.S4, V2.S4, V6.S4
	VTRN2  V3.S4, V2.S4, V7.S4
	VTRN1  V6.D2, V4.D2, V0.D2
	VTRN1  V7.D2, V5.D2, V1.D2
	VTRN2  V6.D2, V4.D2, V2.D2
	VTRN2  V7.D2, V5.D2, V3.D2
	MOVD   R6, R7
	VST1.P [V0.S4], (R7)(R1)
	VST1.P [V1.S4], (R7)(R1)
	VST1.P [V2.S4], (R7)(R1)
	VST1.P [V3.S4], (R7)(R1)
	ADD    $16, R6
	SUBS   $1, R4
	BNE    block
	ADD    $16, R2
	ADD    R1<<2, R0
	SUBS   $1, R3
	BNE    strip
	RET

// HORNER sets to = k + x*from.
#define HORNER(k, x, from, to) OR(k, k, to); FMLA(x, from, to)

// DECAY splits an exponent into its whole part, in NEXT, and the rest, whose power of two is a polynomial.
#define DECAY(c) \
	FMUL(16, c, c); \
	FMAXNM(17, c, c); \
	FRINTN(c, 4+c); \
	FSUB(4+c, c, c); \
	HORNER(23, c, 24, 8+c); \
	HORNER(22, c, 8+c, 12+c); \
	HORNER(21, c, 12+c, 8+c); \
	HORNER(20, c, 8+c, 12+c); \
	HORNER(19, c, 12+c, 8+c); \
	HORNER(18, c, 8+c, 12+c); \
	FCVTNS(4+c, 4+c); \
	SHL23(4+c, 4+c); \
	IADD(4+c, 12+c, c)

TEXT ·decayVector(SB), NOSPLIT, $0-52
	MOVD out_base+0(FP), R0
	MOVD in_base+24(FP), R1
	MOVD in_len+32(FP), R2
	FILL(scale+48(FP), V16)
	FILL($(-60.0), V17)
	FILL($(1.0), V18)
	FILL($(0.69314720), V19)
	FILL($(0.24022648), V20)
	FILL($(0.055503325), V21)
	FILL($(0.0096184374), V22)
	FILL($(0.0013398874), V23)
	FILL($(0.00015353362), V24)

next:
	VLD1.P 64(R1), LOW
	EACH(DECAY)
	VST1.P LOW, 64(R0)
	SUBS   $16, R2
	BGT    next
	RET

#define SUBTRACT(c) FMLS(28, 4+c, c)

TEXT ·subtractVector(SB), NOSPLIT, $0-52
	MOVD f_base+0(FP), R0
	MOVD f_len+8(FP), R2
	MOVD in_base+24(FP), R1
	FILL(times+48(FP), V28)

next:
	VLD1   (R0), LOW
	VLD1.P 64(R1), NEXT
	EACH(SUBTRACT)
	VST1.P LOW, 64(R0)
	SUBS   $16, R2
	BGT    next
	RET

// SEARCH starts a search: the indices in V9, their step in V10, and the bits that hold one in V11.
#define SEARCH \
	VMOVQ $0x100000000, $0x300000002, V9; \
	MOVD  $4, R9; \
	VDUP  R9, V10.S4; \
	MOVD  $0x7ff, R9; \
	VDUP  R9, V11.S4

// RANK puts the indices into the low bits of V14, keeps the greatest in V8, and moves on.
#define RANK VBIT V11.B16, V9.B16, V14.B16; FMAXNM(14, 8, 8); IADD(10, 9, 9)

// WINNER leaves the index of the greatest in R0.
#define WINNER FMAXV(8, 8); VMOV V8.S[0], R0; AND $0x7ff, R0

#define STEP(c) FSUB(20+c, 16+c, 14); FMLS(28, 14, c); FSUB(4+c, 29, 14); FSUB(14, c, 14); RANK

TEXT ·stepVector(SB), NOSPLIT, $0-56
	MOVD f+0(FP), R0
	MOVD penalty+8(FP), R1
	MOVD ki+16(FP), R2
	MOVD kj+24(FP), R3
	MOVD n+32(FP), R4
	FILL(delta+40(FP), V28)
	FILL(near+44(FP), V29)
	FILL($(-3e38), V8)
	SEARCH

next:
	VLD1   (R0), LOW
	VLD1.P 64(R1), NEXT
	VLD1.P 64(R2), COLS
	VLD1.P 64(R3), MORE
	EACH(STEP)
	VST1.P LOW, 64(R0)
	SUBS   $16, R4
	BGT    next
	WINNER
	MOVD   R0, ret+48(FP)
	RET

#define PARTNER(c) \
	FSUB(c, 28, 14); \
	FADD(4+c, 14, 14); \
	FMAXNM(30, 14, 14); \
	FMAXNM(14, 12, 12); \
	FSUB(16+c, 29, 15); \
	FMAXNM(13, 15, 15); \
	FMUL(14, 14, 14); \
	FDIV(15, 14, 14); \
	RANK

TEXT ·partnerVector(SB), NOSPLIT, $0-52
	MOVD f+0(FP), R0
	MOVD penalty+8(FP), R1
	MOVD ki+16(FP), R2
	MOVD n+24(FP), R4
	FILL(top+32(FP), V28)
	FILL($(1.0), V29)
	FILL($(1e-7), V13)
	ZERO(8)
	ZERO(12)
	ZERO(30)
	SEARCH

next:
	VLD1.P 64(R0), LOW
	VLD1.P 64(R1), NEXT
	VLD1.P 64(R2), COLS
	EACH(PARTNER)
	SUBS   $16, R4
	BGT    next
	WINNER
	MOVD   R0, j+40(FP)
	FMAXV(12, 12)
	FMOVS  F12, gap+48(FP)
	RET

// CONTEST decides four lanes. One class's wins and margins are in LOW and NEXT, the other's in V8 to V15.
// A comparison gives -1 where it holds; V29 is -1 and V30 zero throughout.
#define CONTEST(c) \
	FADD(20+c, 16+c, 24); \
	FADD(28, 24, 24); \
	FMIN(24, 4+c, 4+c); \
	FSUB(24, 30, 25); \
	FMIN(25, 12+c, 12+c); \
	FCMGT(30, 24, 24); \
	ISUB(24, c, c); \
	ISUB(29, 24, 24); \
	IADD(24, 8+c, 8+c)

TEXT ·voteVector(SB), NOSPLIT, $0-104
	MOVD  one+0(FP), R0
	MOVD  others_base+8(FP), R1
	MOVD  others_len+16(FP), R2
	MOVD  own_base+32(FP), R3
	MOVD  theirs_base+56(FP), R4
	MOVD  bias_base+80(FP), R5
	ADD   $64, R0, R6
	VLD1  (R0), LOW
	VLD1  (R6), NEXT
	ZERO(30)
	VCMEQ V30.S4, V30.S4, V29.S4

next:
	ADD     $64, R1, R7
	VLD1    (R1), [V8.S4, V9.S4, V10.S4, V11.S4]
	VLD1    (R7), [V12.S4, V13.S4, V14.S4, V15.S4]
	VLD1.P  64(R3), COLS
	VLD1    (R4), MORE
	VLD1R.P 4(R5), [V28.S4]
	EACH(CONTEST)
	VST1    [V8.S4, V9.S4, V10.S4, V11.S4], (R1)
	VST1    [V12.S4, V13.S4, V14.S4, V15.S4], (R7)
	ADD     $128, R1
	ADD     $1024, R4
	SUBS    $1, R2
	BNE     next
	VST1    LOW, (R0)
	VST1    NEXT, (R6)
	RET

#define WEIGH(c) FABD(4+c, c, c); FMAXNM(30, c, c); FMLA(16+c, c, 8+c)

TEXT ·gapsVector(SB), NOSPLIT, $0-100
	MOVD out_base+0(FP), R0
	MOVD a_base+24(FP), R1
	MOVD a_len+32(FP), R4
	MOVD b_base+48(FP), R2
	MOVD weights_base+72(FP), R3
	CLEAR(2)
	ZERO(30)

next:
	VLD1.P 64(R1), LOW
	VLD1.P 64(R2), NEXT
	VLD1.P 64(R3), COLS
	EACH(WEIGH)
	VST1.P LOW, 64(R0)
	SUBS   $16, R4
	BGT    next
	FADD(9, 8, 8)
	FADD(11, 10, 10)
	FADD(10, 8, 8)
	FADDP(8, 8, 8)
	FADDP(8, 8, 8)
	FMOVS  F8, ret+96(FP)
	RET
