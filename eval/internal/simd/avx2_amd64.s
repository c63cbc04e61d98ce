#include "textflag.h"
#include "constants_amd64.h"

// A tile is summed a few rows at a time in Y0 to Y11, with a column of b in Y12
// and Y13, an element of a in Y14, and Y15 to spare.
#define ROWS4(DO, OP) DO(OP, 0, Y0, Y1); DO(OP, 4, Y2, Y3); DO(OP, 8, Y4, Y5); DO(OP, 12, Y6, Y7)
#define ROWS5(DO, OP) ROWS4(DO, OP); DO(OP, 16, Y8, Y9)
#define ROWS6(DO, OP) ROWS5(DO, OP); DO(OP, 20, Y10, Y11)

#define ZERO(OP, at, low, high)  VXORPS low, low, low; VXORPS high, high, high
#define ADD(OP, at, low, high)   VBROADCASTSS at(SI)(AX*1), Y14; OP(Y12, low); OP(Y13, high)
#define STORE(OP, at, low, high) VMOVUPS low, (DI); VMOVUPS high, 32(DI); ADDQ DX, DI; ADDQ $4, SI

#define SQUARE(b, sum)  VSUBPS Y14, b, Y15; VFMADD231PS Y15, Y15, sum
#define DOT(b, sum)     VFMADD231PS Y14, b, sum
#define PRODUCT(b, sum) VPMADDWD Y14, b, Y15; VPADDD Y15, sum, sum
#define L1(b, sum)      VSUBPS Y14, b, Y15; VANDPS Y8, Y15, Y15; VMAXPS Y9, Y15, Y15; VFMADD231PS Y10, Y15, sum

#define START(ROWS) ROWS(ZERO, _); XORQ AX, AX

#define COLUMN(ROWS, OP) \
	VMOVUPS (BX)(AX*1), Y12; \
	VMOVUPS 32(BX)(AX*1), Y13; \
	ROWS(ADD, OP); \
	ADDQ    $64, AX; \
	CMPQ    AX, CX

#define PASS(ROWS, OP, column) \
	START(ROWS); \
column: \
	COLUMN(ROWS, OP); \
	JL column; \
	ROWS(STORE, _)

// Five or six rows keep both multipliers busy, where four leave them waiting.
#define PASSES(OP) PASS(ROWS6, OP, first); PASS(ROWS5, OP, second); PASS(ROWS5, OP, third)

TEXT ·squaresVector(SB), NOSPLIT, $0-80
	TILE
	PASSES(SQUARE)
	VZEROUPPER
	RET

TEXT ·dotsVector(SB), NOSPLIT, $0-80
	TILE
	PASSES(DOT)
	VZEROUPPER
	RET

TEXT ·manhattanVector(SB), NOSPLIT, $0-104
	TILE
	VBROADCASTSS MAGNITUDE, Y8
	VXORPS       Y9, Y9, Y9    // VMAXPS gives this in place of NaN
	MOVQ         $4, R9

rows:
	START(ROWS4)
	MOVQ weights_base+80(FP), R8

column:
	VBROADCASTSS (R8), Y10
	ADDQ         $4, R8
	COLUMN(ROWS4, L1)
	JL           column
	ROWS4(STORE, _)
	DECQ         R9
	JNZ          rows
	VZEROUPPER
	RET

// TERMS turns a row's whole sums into results. That row's Terms are at R8, b's at R10, and Y8 is zero.
#define TERM(at, sum) \
	VCVTDQ2PS   sum, sum; \
	VMULPS      at(R10), sum, sum; \
	VADDPS      (64+at)(R10), Y10, Y15; \
	VFMADD213PS Y15, Y9, sum; \
	VMAXPS      Y8, sum, sum

#define TERMS(OP, at, low, high) VBROADCASTSS at(R8), Y9; VBROADCASTSS (64+at)(R8), Y10; TERM(0, low); TERM(32, high)

TEXT ·productsVector(SB), NOSPLIT, $0-96
	TILE
	MOVQ   ta+80(FP), R8
	MOVQ   tb+88(FP), R10
	VXORPS Y8, Y8, Y8
	MOVQ   $4, R9

rows:
	START(ROWS4)

column:
	COLUMN(ROWS4, PRODUCT)
	JL   column
	ROWS4(TERMS, _)
	ROWS4(STORE, _)
	ADDQ $16, R8
	DECQ R9
	JNZ  rows
	VZEROUPPER
	RET

// GATHER reads four elements of the row at AX, and of the fourth row after it.
#define GATHER(x, y) VMOVUPS (AX), x; VINSERTF128 $1, (AX)(DX*4), y, y; ADDQ DX, AX

// STRIP turns eight rows of four, at SI+from, into four rows of eight at DI+to.
#define STRIP(from, to) \
	LEAQ      from(SI), AX; \
	GATHER(X0, Y0); GATHER(X1, Y1); GATHER(X2, Y2); GATHER(X3, Y3); \
	VUNPCKLPS Y1, Y0, Y4; \
	VUNPCKHPS Y1, Y0, Y5; \
	VUNPCKLPS Y3, Y2, Y6; \
	VUNPCKHPS Y3, Y2, Y7; \
	VUNPCKLPD Y6, Y4, Y0; \
	VUNPCKHPD Y6, Y4, Y1; \
	VUNPCKLPD Y7, Y5, Y2; \
	VUNPCKHPD Y7, Y5, Y3; \
	LEAQ      (DI)(DX*2), AX; \
	VMOVUPS   Y0, to(DI); \
	VMOVUPS   Y1, to(DI)(DX*1); \
	VMOVUPS   Y2, to(AX); \
	VMOVUPS   Y3, to(AX)(DX*1)

TEXT ·transposeVector(SB), NOSPLIT, $0-56
	MOVQ out_base+0(FP), DI
	MOVQ stride+24(FP), DX
	MOVQ in_base+32(FP), BX
	SHLQ $2, DX
	MOVQ $4, CX

next:
	MOVQ BX, SI
	STRIP(0, 0)
	LEAQ (BX)(DX*8), SI
	STRIP(0, 32)
	ADDQ $16, BX
	LEAQ (DI)(DX*4), DI
	DECQ CX
	JNZ  next
	VZEROUPPER
	RET

TEXT ·decayVector(SB), NOSPLIT, $0-52
	MOVQ         out_base+0(FP), DI
	MOVQ         in_base+24(FP), SI
	MOVQ         in_len+32(FP), CX
	VBROADCASTSS scale+48(FP), Y15
	VBROADCASTSS FLOOR, Y14
	VBROADCASTSS ONE, Y7
	VBROADCASTSS EXP1, Y8
	VBROADCASTSS EXP2, Y9
	VBROADCASTSS EXP3, Y10
	VBROADCASTSS EXP4, Y11
	VBROADCASTSS EXP5, Y12
	VBROADCASTSS EXP6, Y13
	XORQ         AX, AX

next:
	VMULPS      (SI)(AX*4), Y15, Y0
	VMAXPS      Y14, Y0, Y0
	VROUNDPS    $0, Y0, Y1
	VSUBPS      Y1, Y0, Y0
	VMOVAPS     Y13, Y2
	VFMADD213PS Y12, Y0, Y2
	VFMADD213PS Y11, Y0, Y2
	VFMADD213PS Y10, Y0, Y2
	VFMADD213PS Y9, Y0, Y2
	VFMADD213PS Y8, Y0, Y2
	VFMADD213PS Y7, Y0, Y2
	VCVTPS2DQ   Y1, Y1
	VPSLLD      $23, Y1, Y1
	VPADDD      Y1, Y2, Y2
	VMOVUPS     Y2, (DI)(AX*4)
	ADDQ        $8, AX
	CMPQ        AX, CX
	JL          next
	VZEROUPPER
	RET

TEXT ·subtractVector(SB), NOSPLIT, $0-52
	MOVQ         f_base+0(FP), DI
	MOVQ         f_len+8(FP), CX
	MOVQ         in_base+24(FP), SI
	VBROADCASTSS times+48(FP), Y15

next:
	VMOVUPS      (DI), Y0
	VMOVUPS      32(DI), Y1
	VFNMADD231PS (SI), Y15, Y0
	VFNMADD231PS 32(SI), Y15, Y1
	VMOVUPS      Y0, (DI)
	VMOVUPS      Y1, 32(DI)
	ADDQ         $64, SI
	ADDQ         $64, DI
	SUBQ         $16, CX
	JG           next
	VZEROUPPER
	RET

// SEARCH starts a search: the indices in Y13, their step in Y12, VALUE in Y11.
#define SEARCH \
	VMOVUPS      iota<>(SB), Y13; \
	VBROADCASTSS EIGHT, Y12; \
	VBROADCASTSS VALUE, Y11; \
	XORQ         AX, AX

// TAG puts the indices into the low bits of y, and moves on.
#define TAG(y) \
	VPAND  Y11, y, y; \
	VPOR   Y13, y, y; \
	VPADDD Y12, Y13, Y13; \
	ADDQ   $8, AX

TEXT ·stepVector(SB), NOSPLIT, $0-56
	MOVQ         f+0(FP), DI
	MOVQ         penalty+8(FP), DX
	MOVQ         ki+16(FP), SI
	MOVQ         kj+24(FP), BX
	MOVQ         n+32(FP), CX
	VBROADCASTSS delta+40(FP), Y15
	VBROADCASTSS near+44(FP), Y14
	VBROADCASTSS LOWEST, Y0
	SEARCH

next:
	VMOVUPS      (SI)(AX*4), Y1
	VSUBPS       (BX)(AX*4), Y1, Y1
	VFNMADD213PS (DI)(AX*4), Y15, Y1
	VMOVUPS      Y1, (DI)(AX*4)
	VSUBPS       (DX)(AX*4), Y14, Y2
	VSUBPS       Y2, Y1, Y1
	TAG(Y1)
	VMAXPS       Y1, Y0, Y0
	CMPQ         AX, CX
	JL           next

	GREATEST(VMAXPS, Y0, X0, X1)
	VMOVD X0, AX
	ANDL  INDEX, AX
	MOVQ  AX, ret+48(FP)
	VZEROUPPER
	RET

TEXT ·partnerVector(SB), NOSPLIT, $0-52
	MOVQ         f+0(FP), DI
	MOVQ         penalty+8(FP), DX
	MOVQ         ki+16(FP), SI
	MOVQ         n+24(FP), CX
	VBROADCASTSS top+32(FP), Y15
	VBROADCASTSS ONE, Y14
	VBROADCASTSS FLAT, Y10
	VXORPS       Y9, Y9, Y9
	ZERO(_, _, Y0, Y3)
	SEARCH

next:
	VSUBPS  (DI)(AX*4), Y15, Y1
	VADDPS  (DX)(AX*4), Y1, Y1
	VMAXPS  Y9, Y1, Y1
	VMAXPS  Y1, Y3, Y3
	VSUBPS  (SI)(AX*4), Y14, Y2
	VMAXPS  Y10, Y2, Y2
	VRCPPS  Y2, Y2
	VMULPS  Y1, Y1, Y1
	VMULPS  Y2, Y1, Y1
	TAG(Y1)
	VPMAXSD Y1, Y0, Y0
	CMPQ    AX, CX
	JL      next

	GREATEST(VPMAXSD, Y0, X0, X1)
	VMOVD  X0, AX
	ANDL   INDEX, AX
	MOVQ   AX, j+40(FP)
	GREATEST(VMAXPS, Y3, X3, X1)
	VMOVSS X3, gap+48(FP)
	VZEROUPPER
	RET

// CONTEST decides eight lanes, for one class in registers and the other at R9.
// A comparison gives -1 where it holds; Y14 is -1 and Y15 zero throughout.
#define CONTEST(at, wins, margin) \
	VMOVUPS at(SI), Y2; \
	VADDPS  at(BX), Y2, Y2; \
	VADDPS  Y3, Y2, Y2; \
	VMINPS  Y2, margin, margin; \
	VSUBPS  Y2, Y15, Y6; \
	VMINPS  (64+at)(R9), Y6, Y6; \
	VMOVUPS Y6, (64+at)(R9); \
	VCMPPS  $14, Y15, Y2, Y2; \
	VPSUBD  Y2, wins, wins; \
	VPSUBD  Y14, Y2, Y2; \
	VPADDD  at(R9), Y2, Y2; \
	VMOVDQU Y2, at(R9)

TEXT ·voteVector(SB), NOSPLIT, $0-104
	MOVQ     one+0(FP), DI
	MOVQ     others_base+8(FP), R9
	MOVQ     others_len+16(FP), CX
	MOVQ     own_base+32(FP), SI
	MOVQ     theirs_base+56(FP), BX
	MOVQ     bias_base+80(FP), R8
	VXORPS   Y15, Y15, Y15
	VPCMPEQD Y14, Y14, Y14
	VMOVDQU  (DI), Y0
	VMOVDQU  32(DI), Y1
	VMOVUPS  64(DI), Y4
	VMOVUPS  96(DI), Y5

next:
	VBROADCASTSS (R8), Y3
	CONTEST(0, Y0, Y4)
	CONTEST(32, Y1, Y5)
	ADDQ         $128, R9
	ADDQ         $64, SI
	ADDQ         $1024, BX
	ADDQ         $4, R8
	DECQ         CX
	JNZ          next
	VMOVDQU      Y0, (DI)
	VMOVDQU      Y1, 32(DI)
	VMOVUPS      Y4, 64(DI)
	VMOVUPS      Y5, 96(DI)
	VZEROUPPER
	RET
