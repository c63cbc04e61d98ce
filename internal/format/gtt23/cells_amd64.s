#include "textflag.h"
#include "go_asm.h"

// A trace.Cell and a stored cell both have 16 bytes: a word of time, and a word that starts with
// the direction, the cell command and the relay command. The fourth byte of a trace.Cell's is Stream.

#define MILLION $0x412e848000000000
#define HALF $0x3fe0000000000000
// Up to 2^52, an integer is the distance in bit patterns from the float 2^52 to their sum.
#define TWO_TO_52 $0x4330000000000000

#define BROADCAST(value, X, Y) \
	MOVQ         value, AX; \
	VMOVQ        AX, X;     \
	VPBROADCASTQ X, Y

// func decodeCellsAVX2(dst *trace.Cell, src *byte, count int) (valid bool)
TEXT ·decodeCellsAVX2(SB), NOSPLIT, $0-25
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ count+16(FP), CX
	BROADCAST(MILLION, X15, Y14)
	BROADCAST(HALF, X15, Y13)
	BROADCAST(TWO_TO_52, X15, Y12)
	BROADCAST($0xffffff, X15, Y11)
	BROADCAST($1, X15, Y10)
	BROADCAST($0xfd, X15, Y9)
	VPXOR Y8, Y8, Y8 // not zero once a cell is invalid
	VPXOR Y7, Y7, Y7 // its first word is the previous time

loop:
	// The four words of a register are of the cells 0, 2, 1 and 3.
	VMOVDQU     (SI), Y0
	VMOVDQU     32(SI), Y1
	VPUNPCKLQDQ Y1, Y0, Y2
	VPUNPCKHQDQ Y1, Y0, Y3
	VMULPD      Y14, Y2, Y2
	VADDPD      Y13, Y2, Y2

	// No time is less than the previous one, or not a number.
	VPERMQ   $0x4b, Y2, Y4      // cells 3, 1, 0 and 2
	VPBLENDD $0x03, Y7, Y4, Y5
	VMOVDQA  Y4, Y7
	VCMPPD   $0x19, Y5, Y2, Y5  // not greater or equal
	VPOR     Y5, Y8, Y8

	// A direction plus one is 0 or 2.
	VPAND  Y11, Y3, Y3
	VPADDQ Y10, Y3, Y5
	VPAND  Y9, Y5, Y5
	VPOR   Y5, Y8, Y8

	VROUNDPD    $3, Y2, Y2
	VADDPD      Y12, Y2, Y2
	VPSUBQ      Y12, Y2, Y2
	VPUNPCKLQDQ Y3, Y2, Y0
	VPUNPCKHQDQ Y3, Y2, Y1
	VMOVDQU     Y0, (DI)
	VMOVDQU     Y1, 32(DI)

	ADDQ $64, SI
	ADDQ $64, DI
	SUBQ $4, CX
	JNZ  loop

	VPTEST Y8, Y8
	SETEQ  valid+24(FP)
	VZEROUPPER
	RET

// interleave pairs the bytes of two words.
DATA interleave<>+0(SB)/8, $0x0b030a0209010800
DATA interleave<>+8(SB)/8, $0x0f070e060d050c04
GLOBL interleave<>(SB), RODATA|NOPTR, $16

// LOAD_PAIR takes the cells i and i+1 into the low lane and i+8 and i+9 into the high one. It leaves
// their times as seconds in TIMES and their other words in KINDS, with the bytes of each lane's two words paired.
#define LOAD_PAIR(i, TIMES, KINDS) \
	VMOVDQU     (16*i)(SI), X8;              \
	VINSERTI128 $1, (16*i+128)(SI), Y8, Y8;  \
	VMOVDQU     (16*i+16)(SI), X9;           \
	VINSERTI128 $1, (16*i+144)(SI), Y9, Y9;  \
	VPUNPCKLQDQ Y9, Y8, TIMES;               \
	VPUNPCKHQDQ Y9, Y8, KINDS;               \
	VPADDQ      Y12, TIMES, TIMES;           \
	VSUBPD      Y12, TIMES, TIMES;           \
	VDIVPD      Y14, TIMES, TIMES;           \
	VPSHUFB     Y13, TIMES, TIMES;           \
	VPSHUFB     Y13, KINDS, KINDS

// GATHER takes four bytes of the cells 0 to 3 in A and 4 to 7 in B, and likewise in the high lanes. It leaves
// the first two planes in the lanes of Y0, and the other two in those of Y1.
#define GATHER(A, B) \
	VPUNPCKLDQ B, A, Y0;      \
	VPUNPCKHDQ B, A, Y1;      \
	VPERMQ     $0xd8, Y0, Y0; \
	VPERMQ     $0xd8, Y1, Y1

#define STORE_THREE(plane) \
	VMOVDQU      X0, (plane*const_planeSize)(DI);         \
	VEXTRACTI128 $1, Y0, ((plane+1)*const_planeSize)(DI); \
	VMOVDQU      X1, ((plane+2)*const_planeSize)(DI)

// func shuffleAVX2(planes *byte, cells *trace.Cell, count int) (hasStream bool)
TEXT ·shuffleAVX2(SB), NOSPLIT, $0-25
	MOVQ planes+0(FP), DI
	MOVQ cells+8(FP), SI
	MOVQ count+16(FP), CX
	BROADCAST(MILLION, X15, Y14)
	BROADCAST(TWO_TO_52, X15, Y12)
	VBROADCASTI128 interleave<>(SB), Y13
	VPXOR          Y15, Y15, Y15 // its high lane collects Stream

loop:
	LOAD_PAIR(0, Y0, Y4)
	LOAD_PAIR(2, Y1, Y5)
	LOAD_PAIR(4, Y2, Y6)
	LOAD_PAIR(6, Y3, Y7)
	VPUNPCKLWD Y1, Y0, Y8
	VPUNPCKLWD Y3, Y2, Y9
	VPUNPCKHWD Y1, Y0, Y10
	VPUNPCKHWD Y3, Y2, Y11
	VPUNPCKLWD Y5, Y4, Y4
	VPUNPCKLWD Y7, Y6, Y6

	GATHER(Y8, Y9)
	STORE_THREE(0)
	VEXTRACTI128 $1, Y1, (3*const_planeSize)(DI)
	GATHER(Y10, Y11)
	STORE_THREE(4)
	VEXTRACTI128 $1, Y1, (7*const_planeSize)(DI)
	GATHER(Y4, Y6)
	STORE_THREE(8)
	VPOR Y1, Y15, Y15

	ADDQ $256, SI
	ADDQ $16, DI
	SUBQ $16, CX
	JNZ  loop

	VEXTRACTI128 $1, Y15, X15
	VPTEST       X15, X15
	SETNE        hasStream+24(FP)
	VZEROUPPER
	RET
