#include "textflag.h"
#include "go_asm.h"

// SPREAD puts a 32-bit value in each element of a vector.
#define SPREAD(value, x, y) MOVL value, AX; VMOVD AX, x; VPBROADCASTD x, y

// VMAXPS gives the zero in Y14 in place of NaN.
#define GAP(at, y, sum) \
	VMOVUPS     at(SI)(AX*4), y; \
	VSUBPS      at(BX)(AX*4), y, y; \
	VANDPS      Y15, y, y; \
	VMAXPS      Y14, y, y; \
	VMOVUPS     y, at(DI)(AX*4); \
	VFMADD231PS at(DX)(AX*4), y, sum

TEXT ·gapsVector(SB), NOSPLIT, $0-100
	MOVQ   out_base+0(FP), DI
	MOVQ   a_base+24(FP), SI
	MOVQ   a_len+32(FP), CX
	MOVQ   b_base+48(FP), BX
	MOVQ   weights_base+72(FP), DX
	SPREAD($0x7fffffff, X15, Y15)
	VXORPS Y14, Y14, Y14
	VXORPS Y0, Y0, Y0
	VXORPS Y1, Y1, Y1
	XORQ   AX, AX

next:
	GAP(0, Y2, Y0)
	GAP(32, Y3, Y1)
	ADDQ $16, AX
	CMPQ AX, CX
	JL   next

	VADDPS       Y1, Y0, Y0
	VEXTRACTF128 $1, Y0, X1
	VADDPS       X1, X0, X0
	VHADDPS      X0, X0, X0
	VHADDPS      X0, X0, X0
	VMOVSS       X0, ret+96(FP)
	VZEROUPPER
	RET

// Y0 to Y7 count the present class's draws above each cut, in 16 bits a lane. The sums
// over classes are at DI, 160 bytes to a cut. Those of 32 bits keep even and odd lanes apart.
#define SIZES         0
#define EVEN_SQUARES  32
#define EVEN_PRODUCTS 64
#define ODD_SQUARES   96
#define ODD_PRODUCTS  128

#define EACH_CUT(OP) OP(0, Y0); OP(1, Y1); OP(2, Y2); OP(3, Y3); OP(4, Y4); OP(5, Y5); OP(6, Y6); OP(7, Y7)

#define CLEAR(cut, above) \
	VPXOR   above, above, above; \
	VMOVDQA above, (cut*160+SIZES)(DI); \
	VMOVDQA above, (cut*160+EVEN_SQUARES)(DI); \
	VMOVDQA above, (cut*160+EVEN_PRODUCTS)(DI); \
	VMOVDQA above, (cut*160+ODD_SQUARES)(DI); \
	VMOVDQA above, (cut*160+ODD_PRODUCTS)(DI)

// COUNT takes a draw's ranks in Y8 and its times in Y9.
#define COUNT(cut, above) VPCMPGTW (cut*32)(DX), Y8, Y10; VPAND Y9, Y10, Y10; VPADDW Y10, above, above

#define ADD_PRODUCT(a, b, at) VPMADDWD a, b, Y10; VPADDD (at)(DI), Y10, Y10; VMOVDQA Y10, (at)(DI)

// CLOSE ends a class, whose size is in Y9.
#define CLOSE(cut, above) \
	VPADDW  (cut*160+SIZES)(DI), above, Y10; \
	VMOVDQA Y10, (cut*160+SIZES)(DI); \
	VPAND   Y14, above, Y8; \
	ADD_PRODUCT(Y8, Y8, cut*160+EVEN_SQUARES); \
	ADD_PRODUCT(Y8, Y9, cut*160+EVEN_PRODUCTS); \
	VPSRLD  $16, above, Y8; \
	ADD_PRODUCT(Y8, Y8, cut*160+ODD_SQUARES); \
	ADD_PRODUCT(Y8, Y9, cut*160+ODD_PRODUCTS); \
	VPXOR   above, above, above

// IMPURITY turns a side's squares into its impurity.
#define IMPURITY(size, squares) \
	VPMADDWD  size, size, Y10; \
	VPSUBD    squares, Y10, squares; \
	VCVTDQ2PS squares, squares; \
	VCVTDQ2PS size, Y10; \
	VDIVPS    Y10, squares, squares

// CHOOSE keeps in Y0 the least choices, for sides of the sizes in Y1. Y12 and Y13 are the node's size and squares.
#define CHOOSE(squares, products, places) \
	VMOVDQA squares(DI), Y2; \
	VPSUBD  Y1, Y12, Y3; \
	VPADDD  Y2, Y13, Y4; \
	VPSUBD  products(DI), Y4, Y4; \
	VPSUBD  products(DI), Y4, Y4; \
	IMPURITY(Y1, Y2); \
	IMPURITY(Y3, Y4); \
	VADDPS  Y4, Y2, Y2; \
	VPANDN  Y2, Y15, Y2; \
	VPOR    places, Y2, Y2; \
	VPMINUD Y2, Y0, Y0; \
	VPSUBD  Y11, places, places

// The even lanes times the number of cuts.
DATA evenPlaces<>+0(SB)/8, $0x7060504030201000
GLOBL evenPlaces<>(SB), RODATA, $8

TEXT ·bestCutVector(SB), 0, $1312-60
	MOVQ draws_base+0(FP), SI
	MOVQ draws_len+8(FP), CX
	MOVQ ranks_base+24(FP), BX
	MOVQ cuts+48(FP), DX
	LEAQ 31(SP), DI
	ANDQ $-32, DI
	EACH_CUT(CLEAR)
	SPREAD($0xffff, X14, Y14)
	SPREAD($(const_MaxTimes*0x10001), X15, Y15)
	XORL R10, R10 // the node's size
	XORL R11, R11 // and its squares

class:
	MOVL Draw_Tag(SI), R8
	ORL  $const_MaxTimes, R8 // the class's greatest tag
	XORL R9, R9              // its size

draw:
	VMOVDQU      (BX), Y8
	VPBROADCASTW Draw_Tag(SI), Y9
	VPAND        Y15, Y9, Y9
	EACH_CUT(COUNT)
	MOVL         Draw_Tag(SI), AX
	ANDL         $const_MaxTimes, AX
	ADDL         AX, R9
	ADDQ         $Draw__size, SI
	ADDQ         $32, BX
	DECQ         CX
	JZ           close
	MOVL         Draw_Tag(SI), AX
	ORL          $const_MaxTimes, AX
	CMPL         AX, R8
	JEQ          draw

close:
	SPREAD(R9, X9, Y9)
	EACH_CUT(CLOSE)
	ADDL  R9, R10
	IMULL R9, R9
	ADDL  R9, R11
	TESTQ CX, CX
	JNZ   class

	SPREAD(R10, X12, Y12)
	SPREAD(R11, X13, Y13)
	SPREAD($const_choiceMask, X15, Y15)
	SPREAD($const_Cuts, X7, Y7)
	VPMOVZXBD evenPlaces<>(SB), Y6
	VPADDD    Y6, Y7, Y7
	VPCMPEQD  Y11, Y11, Y11 // -1
	VMOVDQA   Y11, Y0
	MOVQ      $const_Cuts, CX

cut:
	VMOVDQA SIZES(DI), Y5
	VPAND   Y14, Y5, Y1
	CHOOSE(EVEN_SQUARES, EVEN_PRODUCTS, Y6)
	VPSRLD  $16, Y5, Y1
	CHOOSE(ODD_SQUARES, ODD_PRODUCTS, Y7)
	ADDQ    $160, DI
	DECQ    CX
	JNZ     cut

	VEXTRACTI128 $1, Y0, X1
	VPMINUD      X1, X0, X0
	VPSHUFD      $0x4e, X0, X1
	VPMINUD      X1, X0, X0
	VPSHUFD      $0xb1, X0, X1
	VPMINUD      X1, X0, X0
	VMOVD        X0, AX
	MOVL         AX, ret+56(FP)
	VZEROUPPER
	RET
