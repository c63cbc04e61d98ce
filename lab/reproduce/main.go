// Command reproduce runs the analogues of both papers' experiments on new lab
// data, through the cellshift binary, and writes the manual's page of results.
//
// The work is in parts, and a part is made of steps. All of it lies in one
// folder, which holds no absolute path and can be moved to another machine:
//
//	runs/     the lab's recordings
//	sets/     the traces that are made of them
//	reports/  what compare writes
//	kept/     each finished step, and what each finished part found
//
// To train the networks elsewhere, take both programs and the folders exit and
// truth of the site runs and replays, and bring back kept.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// A part is run as a whole, and takes under an hour on two cores.
type part struct {
	name, group string
	run         func(*runner)
}

// The groups of parts.
const (
	recordings = "record"
	classical  = "classical"
	networks   = "networks"
)

// parts are in the page's order. Each needs only recordings that come before it.
var parts = []part{
	{"record-sites", recordings, recordSites},
	{"record-replays", recordings, recordReplays},
	{"record-keywords", recordings, recordKeywords},
	{"record-firefox", recordings, recordFirefox},
	{"table1", classical, distances},
	{"table2", networks, testSets},
	{"table3", networks, trainingSets},
	{"figure4", networks, factors},
	{"figure5", classical, naturalWorld},
	{"keyword-classifiers", classical, keywordClassifiers},
	{"keyword-queries", classical, queriesAmongPages},
	{"keyword-features", classical, featureSets},
	{"keyword-counts", classical, keywordCounts},
	{"keyword-javascript", classical, javaScript},
	{"keyword-defenses", classical, defenses},
}

// The other names that -part takes.
const (
	pagePart  = "page"
	everyPart = "all"
)

// A project is what all parts share.
type project struct {
	scale
	cellshift, python string
	data, docs        string
	jobs              int
}

func main() {
	log.SetFlags(log.Ltime)
	p := project{scale: full}
	flag.StringVar(&p.cellshift, "cellshift", "bin/cellshift", "the program to run")
	flag.StringVar(&p.python, "python", "", "the networks' Python, or its environment (default: the one that cellshift finds)")
	flag.StringVar(&p.data, "data", "dist/reproduce", "the work folder")
	flag.StringVar(&p.docs, "docs", "docs", "the folder for the page and its plots")
	flag.IntVar(&p.jobs, "jobs", runtime.GOMAXPROCS(0), "how many evaluations to run side by side; results don't depend on it")
	wanted := flag.String("part", everyPart, "the parts to run, parted by commas: "+strings.Join(partNames(), ", "))
	isSmall := flag.Bool("small", false, "try everything at a size that measures nothing; give it its own -data and -docs")
	flag.Parse()
	if flag.NArg() > 0 || p.jobs < 1 {
		flag.Usage()
		os.Exit(2)
	}
	if *isSmall {
		p.scale = small
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := p.reproduce(ctx, strings.Split(*wanted, ","))
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func partNames() []string {
	names := []string{everyPart, recordings, classical, networks}
	for _, part := range parts {
		names = append(names, part.name)
	}
	return append(names, pagePart)
}

// reproduce runs the parts and groups that are named, in the order of parts.
func (p project) reproduce(ctx context.Context, names []string) error {
	for _, name := range names {
		if !slices.Contains(partNames(), name) {
			return fmt.Errorf("there is no part %q; choose from %s", name, strings.Join(partNames(), ", "))
		}
	}
	wanted := func(name string) bool { return slices.Contains(names, name) || slices.Contains(names, everyPart) }
	for _, part := range parts {
		if !wanted(part.name) && !wanted(part.group) {
			continue
		}
		if err := p.runPart(ctx, part); err != nil {
			return fmt.Errorf("part %s: %w", part.name, err)
		}
	}
	if !wanted(pagePart) {
		return nil
	}
	return p.writePage()
}
