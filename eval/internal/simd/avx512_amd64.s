#include "textflag.h"
#include "constants_amd64.h"

// A tile's sixteen rows are summed in Z0 to Z15, with a column of b in Z16.
#define ROWS(OP) \
	OP(0, Z0); OP(4, Z1); OP(8, Z2); OP(12, Z3); \
	OP(16, Z4); OP(20, Z5); OP(24, Z6); OP(28, Z7); \
	OP(32, Z8); OP(36, Z9); OP(40, Z10); OP(44, Z11); \
	OP(48, Z12); OP(52, Z13); OP(56, Z14); OP(60, Z15)

#define ZERO(at, sum)   VPXORD sum, sum, sum
#define STORE(at, sum)  VMOVUPS sum, (DI); ADDQ DX, DI
#define SQUARE(at, sum) VSUBPS.BCST at(SI), Z16, Z17; VFMADD231PS Z17, Z17, sum
#define DOT(at, sum)    VFMADD231PS.BCST at(SI), Z16, sum

// Against zero, VRANGEPS gives the absolute value of a number, and 0 for NaN.
#define L1(at, sum)     VSUBPS.BCST at(SI), Z16, Z17; VRANGEPS $0x0b, Z18, Z17, Z17; VFMADD231PS Z19, Z17, sum

#define COLUMN(OP) \
	VMOVUPS (BX), Z16; \
	ROWS(OP); \
	ADDQ    $64, SI; \
	ADDQ    $64, BX; \
	SUBQ    $64, CX

TEXT ·squares512(SB), NOSPLIT, $0-80
	TILE
	ROWS(ZERO)

column:
	COLUMN(SQUARE)
	JG column
	ROWS(STORE)
	VZEROUPPER
	RET

TEXT ·dots512(SB), NOSPLIT, $0-80
	TILE
	ROWS(ZERO)

column:
	COLUMN(DOT)
	JG column
	ROWS(STORE)
	VZEROUPPER
	RET

TEXT ·manhattan512(SB), NOSPLIT, $0-104
	TILE
	MOVQ         weights_base+80(FP), R8
	VPXORD       Z18, Z18, Z18
	ROWS(ZERO)

column:
	VBROADCASTSS (R8), Z19
	ADDQ         $4, R8
	COLUMN(L1)
	JG           column
	ROWS(STORE)
	VZEROUPPER
	RET

TEXT ·decay512(SB), NOSPLIT, $0-52
	MOVQ         out_base+0(FP), DI
	MOVQ         in_base+24(FP), SI
	MOVQ         in_len+32(FP), CX
	VBROADCASTSS scale+48(FP), Z15
	VBROADCASTSS FLOOR, Z14
	VBROADCASTSS ONE, Z7
	VBROADCASTSS EXP1, Z8
	VBROADCASTSS EXP2, Z9
	VBROADCASTSS EXP3, Z10
	VBROADCASTSS EXP4, Z11
	VBROADCASTSS EXP5, Z12
	VBROADCASTSS EXP6, Z13
	XORQ         AX, AX

next:
	VMULPS      (SI)(AX*4), Z15, Z0
	VMAXPS      Z14, Z0, Z0
	VRNDSCALEPS $0, Z0, Z1
	VSUBPS      Z1, Z0, Z0
	VMOVAPS     Z13, Z2
	VFMADD213PS Z12, Z0, Z2
	VFMADD213PS Z11, Z0, Z2
	VFMADD213PS Z10, Z0, Z2
	VFMADD213PS Z9, Z0, Z2
	VFMADD213PS Z8, Z0, Z2
	VFMADD213PS Z7, Z0, Z2
	VSCALEFPS   Z1, Z2, Z2
	VMOVUPS     Z2, (DI)(AX*4)
	ADDQ        $16, AX
	CMPQ        AX, CX
	JL          next
	VZEROUPPER
	RET

// SEARCH starts a search: the indices in Z13, their step in Z12, VALUE in Z11.
#define SEARCH \
	VMOVUPS      iota<>(SB), Z13; \
	VBROADCASTSS SIXTEEN, Z12; \
	VBROADCASTSS VALUE, Z11; \
	XORQ         AX, AX

// TAG puts the indices into the low bits of z, and moves on.
#define TAG(z) \
	VPTERNLOGD $0xea, Z13, Z11, z; \
	VPADDD     Z12, Z13, Z13; \
	ADDQ       $16, AX

TEXT ·step512(SB), NOSPLIT, $0-56
	MOVQ         f+0(FP), DI
	MOVQ         penalty+8(FP), DX
	MOVQ         ki+16(FP), SI
	MOVQ         kj+24(FP), BX
	MOVQ         n+32(FP), CX
	VBROADCASTSS delta+40(FP), Z15
	VBROADCASTSS near+44(FP), Z14
	VBROADCASTSS LOWEST, Z0
	SEARCH

next:
	VMOVUPS      (SI)(AX*4), Z1
	VSUBPS       (BX)(AX*4), Z1, Z1
	VFNMADD213PS (DI)(AX*4), Z15, Z1
	VMOVUPS      Z1, (DI)(AX*4)
	VSUBPS       (DX)(AX*4), Z14, Z2
	VSUBPS       Z2, Z1, Z1
	TAG(Z1)
	VMAXPS       Z1, Z0, Z0
	CMPQ         AX, CX
	JL           next

	VEXTRACTF64X4 $1, Z0, Y1
	VMAXPS        Y1, Y0, Y0
	GREATEST(VMAXPS, Y0, X0, X1)
	VMOVD         X0, AX
	ANDL          INDEX, AX
	MOVQ          AX, ret+48(FP)
	VZEROUPPER
	RET

TEXT ·partner512(SB), NOSPLIT, $0-52
	MOVQ         f+0(FP), DI
	MOVQ         penalty+8(FP), DX
	MOVQ         ki+16(FP), SI
	MOVQ         n+24(FP), CX
	VBROADCASTSS top+32(FP), Z15
	VBROADCASTSS ONE, Z14
	VBROADCASTSS FLAT, Z10
	VPXORD       Z9, Z9, Z9
	VPXORD       Z0, Z0, Z0
	VPXORD       Z3, Z3, Z3
	SEARCH

next:
	VSUBPS   (DI)(AX*4), Z15, Z1
	VADDPS   (DX)(AX*4), Z1, Z1
	VMAXPS   Z9, Z1, Z1
	VMAXPS   Z1, Z3, Z3
	VSUBPS   (SI)(AX*4), Z14, Z2
	VMAXPS   Z10, Z2, Z2
	VRCP14PS Z2, Z2
	VMULPS   Z1, Z1, Z1
	VMULPS   Z2, Z1, Z1
	TAG(Z1)
	VPMAXSD  Z1, Z0, Z0
	CMPQ     AX, CX
	JL       next

	VEXTRACTF64X4 $1, Z0, Y1
	VPMAXSD       Y1, Y0, Y0
	GREATEST(VPMAXSD, Y0, X0, X1)
	VMOVD         X0, AX
	ANDL          INDEX, AX
	MOVQ          AX, j+40(FP)
	VEXTRACTF64X4 $1, Z3, Y1
	VMAXPS        Y1, Y3, Y3
	GREATEST(VMAXPS, Y3, X3, X1)
	VMOVSS        X3, gap+48(FP)
	VZEROUPPER
	RET
