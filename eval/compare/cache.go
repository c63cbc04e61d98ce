package compare

// This file keeps the guesses of each finished training, so that none is made twice.

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"fmt"
	"hash"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/dataset"
	"github.com/cellshift/cellshift/eval/internal/spill"
	"github.com/cellshift/cellshift/internal/output"
)

// trainingsName is the directory in which a finished comparison keeps its guesses.
const trainingsName = ".trainings"

// A Cache knows a training by a hash of all that decides its guesses: this
// program, the attack, the seed, and every value that is trained or tested on.
// So whatever else has changed, it can't return the guesses of another training.
type Cache struct {
	program string
	// PendingDir outlasts an interruption.
	PendingDir string
	// previousDir belongs to the output that is being replaced, and outputCacheDir to the one that is being written.
	previousDir, outputCacheDir string

	TrainedCount, ReusedCount int
}

// NewCache returns the cache of a comparison that is written in partial, and will be called out.
func NewCache(ctx context.Context, out, partial string) (*Cache, error) {
	out, err := filepath.Abs(out)
	if err != nil {
		return nil, err
	}
	program, err := dataset.HashFiles(ctx, "/proc/self/exe")
	if err != nil {
		return nil, fmt.Errorf("can't read this program, to tell its results from another's: %w", err)
	}
	c := &Cache{
		program:        program,
		PendingDir:     filepath.Join(filepath.Dir(partial), fmt.Sprintf(".%.50s.resume", filepath.Base(out))),
		previousDir:    filepath.Join(out, trainingsName),
		outputCacheDir: filepath.Join(partial, trainingsName),
	}
	return c, os.Mkdir(c.outputCacheDir, 0o777)
}

// wrap returns a function that trains the attack's classifier only if the cache lacks its result.
func (c *Cache) wrap(attack Attack) func(context.Context, classify.Job) (classify.Result, error) {
	return func(ctx context.Context, job classify.Job) (classify.Result, error) {
		name, dirs, err := c.identifyAttack(ctx, attack)
		if err != nil {
			return classify.Result{}, err
		}
		key := c.computeKey(name, job)
		for _, dir := range dirs {
			entry, _ := os.ReadFile(filepath.Join(dir, key)) // what can't be read is trained again
			if result, ok := decode(key, entry); ok {
				c.ReusedCount++
				return result, output.Overwrite(filepath.Join(c.outputCacheDir, key), entry)
			}
		}
		result, err := attack.Classifier.Classify(ctx, job)
		if err != nil {
			return result, err
		}
		c.TrainedCount++
		return result, c.save(key, result)
	}
}

// identifyAttack names the attack, and lists the directories that its guesses may be taken from. A researcher's own
// program may use files that can't be seen from here, so what it guessed for an earlier report isn't trusted.
func (c *Cache) identifyAttack(ctx context.Context, attack Attack) (name string, dirs []string, err error) {
	if attack.Program == "" {
		return attack.Name + " " + attack.python, []string{c.outputCacheDir, c.PendingDir, c.previousDir}, nil
	}
	path, err := exec.LookPath(attack.Program)
	if err != nil {
		return "", nil, err
	}
	digest, err := dataset.HashFiles(ctx, path)
	return fmt.Sprintf("%s %s", attack.Name, digest), []string{c.outputCacheDir, c.PendingDir}, err
}

func (c *Cache) computeKey(attack string, job classify.Job) string {
	h := sha256.New()
	fmt.Fprintln(h, c.program)
	missing := float32(math.NaN())
	if job.Missing != nil {
		missing = *job.Missing
	}
	fmt.Fprintf(h, "%q %d %t %g\n", attack, job.Seed, job.FirstWins, missing)
	for _, set := range []classify.Set{job.Train, job.Valid} {
		fmt.Fprintln(h, set.Class, set.Group, set.Balance)
		hashRows(h, set.Rows)
	}
	hashRows(h, job.Test)
	return hex.EncodeToString(h.Sum(nil))
}

func hashRows(h hash.Hash, rows [][]float32) {
	fmt.Fprintln(h, len(rows))
	for _, row := range rows {
		fmt.Fprintln(h, len(row))
		h.Write(spill.Bytes(row))
	}
}

// An entry is a checksum, then the result. The checksum covers the key, so a renamed entry is no entry.
func checksum(key string, body []byte) []byte {
	sum := sha256.Sum256(slices.Concat([]byte(key), body))
	return sum[:]
}

func (c *Cache) save(key string, result classify.Result) error {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(result); err != nil {
		return err
	}
	entry := append(checksum(key, body.Bytes()), body.Bytes()...)
	// The guesses may be about a study's traces.
	if err := os.MkdirAll(c.PendingDir, 0o700); err != nil {
		return err
	}
	if err := output.Overwrite(filepath.Join(c.PendingDir, key), entry); err != nil {
		return err
	}
	return output.Overwrite(filepath.Join(c.outputCacheDir, key), entry)
}

func decode(key string, entry []byte) (result classify.Result, ok bool) {
	if len(entry) < sha256.Size {
		return result, false
	}
	sum, body := entry[:sha256.Size], entry[sha256.Size:]
	if !bytes.Equal(sum, checksum(key, body)) {
		return result, false
	}
	err := gob.NewDecoder(bytes.NewReader(body)).Decode(&result)
	return result, err == nil
}

// RemovePending removes the pending entries, and their directory if it holds nothing else.
// A failure leaves only unused files, so it isn't reported.
func (c *Cache) RemovePending() {
	files, _ := os.ReadDir(c.PendingDir)
	for _, file := range files {
		if key, err := hex.DecodeString(file.Name()); err == nil && len(key) == sha256.Size {
			_ = os.Remove(filepath.Join(c.PendingDir, file.Name()))
		}
	}
	_ = os.Remove(c.PendingDir)
}
