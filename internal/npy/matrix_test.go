package npy

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestZerosWithinRowsTakeNoRoom(t *testing.T) {
	const rows, width = 50, 200_000
	f, err := os.Create(t.TempDir() + "/sparse.npz")
	check(t, err)
	defer f.Close()
	w, matrix, err := NewWriter(f, "X", Int8, width)
	check(t, err)

	rng, want := rand.New(rand.NewPCG(1, 1)), make([]byte, rows*width)
	block := matrix.NewBlock()
	for i := range rows {
		row := want[i*width:][:width-rng.IntN(3000)]
		for range i % 10 {
			row[rng.IntN(len(row))] = 1
		}
		block.AddRow(row)
	}
	check(t, matrix.Append(block))
	check(t, w.Close())

	info, err := f.Stat()
	check(t, err)
	if info.Size() > rows*width/50 {
		t.Errorf("%d bytes that are nearly all zero take %d", rows*width, info.Size())
	}
	archive, err := OpenArchive(f, info.Size())
	check(t, err)
	array, err := archive.Open("X")
	check(t, err)
	got, err := array.Read(nil, rows)
	check(t, err)
	if !bytes.Equal(got, want) {
		t.Error("the rows read back differ")
	}
}
