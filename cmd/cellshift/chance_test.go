package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// copyVisibleFiles is cp DIR/* NEW, and gives each copy's name a suffix. It returns NEW.
func (b evalBench) copyVisibleFiles(dir, suffix string) string {
	b.Helper()
	copied := dir + "-copied" + suffix
	entries, err := os.ReadDir(filepath.Join(b.dir, dir))
	if err == nil {
		err = os.Mkdir(filepath.Join(b.dir, copied), 0o777)
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		if name := entries[i].Name(); !strings.HasPrefix(name, ".") {
			err = os.Link(filepath.Join(b.dir, dir, name), filepath.Join(b.dir, copied, name+suffix))
		}
	}
	if err != nil {
		b.Fatal(err)
	}
	return copied
}

// exportRandomly writes in under a name that starts with prefix, in a format of the generator's
// choice. It returns that name or, for a directory, that of a copy of its visible files.
func (b evalBench) exportRandomly(rng *rand.Rand, in, prefix string) string {
	b.Helper()
	format := []string{"wang", "maybenot", "wang", "maybenot", ".npz", ".h5", ".jsonl", ".cells.zst"}[rng.IntN(8)]
	if format[0] == '.' {
		b.run("convert %s %s", in, prefix+format)
		return prefix + format
	}
	b.run("convert %s %s --to %s", in, prefix, format)
	return b.copyVisibleFiles(prefix, "")
}

// A copy that lost its group would fall on the other side of a split from its
// original and give its label away, since the loads differ widely in length.
func TestRandomLabelsScoreChanceAfterAnyChain(t *testing.T) {
	augmentations := []string{
		"morph %s %s 3 --position entry", "morph %s %s 3 --position client", "morph %s %s 3 --position middle",
		"morph %s %s 3 --method repeat", "morph %s %s 3 --method netaugment", "move %s %s --position isp",
	}
	defenses := []string{
		"defend %s %s --defense front:dummies=5 --copies 2", "defend %s %s --defense trafficsliver",
		"defend %s %s --defense tamaraw --copies 2", "defend %s %s --defense wtfpad --copies 2",
	}
	classifiers := []string{"--classifier nearest", "--c 2048 --gamma 2", "--classifier kfp --trees 10", "--classifier knn --set cumul"}
	for seed, augmentation := range augmentations {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			b, rng := newEvalBench(t), rand.New(rand.NewPCG(uint64(seed), 1))
			b.store("loads.jsonl", smallLoads(uint64(seed), 60, "a", "b", "c", "d", "e", "f"))
			b.run(augmentation, "loads.jsonl", "augmented.cells.zst")
			b.run(defenses[seed%len(defenses)], b.exportRandomly(rng, "augmented.cells.zst", "first"), "defended.cells.zst")
			in := b.exportRandomly(rng, "defended.cells.zst", "second")
			b.run("dataset %s set --split 50,50 --to wang", in)

			split := b.copyVisibleFiles("set/train", "") + " --test " + b.copyVisibleFiles("set/test", "")
			for _, inputs := range []string{in + " --folds 3", split} {
				// Chance is 1/6, and the limit is over three standard deviations above it for 30 loads.
				report := b.eval(inputs, classifiers[rng.IntN(len(classifiers))])
				if accuracy := report["accuracy"].(float64); accuracy > 0.4 {
					t.Errorf("%s: the accuracy is %.2f", inputs, accuracy)
				}
			}
		})
	}
}

func TestACopyOfAnExportKeepsItsGroups(t *testing.T) {
	for _, format := range []string{"wang", "maybenot"} {
		t.Run(format, func(t *testing.T) {
			b := newEvalBench(t)
			b.store("loads.jsonl", smallLoads(1, 36, "a", "b", ""))
			b.run("defend loads.jsonl export --defense front:dummies=5 --copies 4 --to %s", format)
			const flags = "--classifier kfp --trees 10 --folds 3"
			expected := b.eval("export", flags)
			copies := []string{b.copyVisibleFiles("export", "")}
			if format == "wang" {
				// Other simulators keep the names, and add such suffixes.
				copies = append(copies, b.copyVisibleFiles("export", ".cell"), b.copyVisibleFiles("export", "_split_0"))
			}
			for _, copied := range copies {
				if got := b.eval(copied, flags); !reflect.DeepEqual(got, expected) {
					t.Errorf("%s:\n     got %v\nexpected %v", copied, got, expected)
				}
				if _, err := b.tryRun("eval loads.jsonl --test " + copied); err == nil || !strings.Contains(err.Error(), "144 of its 144") {
					t.Errorf("%s as a test set for its originals: %v", copied, err)
				}
			}
		})
	}
}
