package simd

import "golang.org/x/sys/cpu"

func best() isa {
	switch {
	case !cpu.X86.HasAVX2 || !cpu.X86.HasFMA:
		return plain
	case cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ:
		return avx512
	}
	return vector
}

//go:noescape
func squares512(out []float32, stride int, a, b []float32)

//go:noescape
func dots512(out []float32, stride int, a, b []float32)

//go:noescape
func manhattan512(out []float32, stride int, a, b, weights []float32)

//go:noescape
func decay512(out, in []float32, scale float32)

//go:noescape
func step512(f, penalty, ki, kj *float32, n int, delta, near float32) int

//go:noescape
func partner512(f, penalty, ki *float32, n int, top float32) (j int, gap float32)
