package deep

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/cellshift/cellshift/eval/internal/spill"
	"github.com/cellshift/cellshift/internal/npy"
)

// writeScript returns a shell program. In it, answer copies the given probabilities of two classes to the job's directory.
func writeScript(t *testing.T, body string, probabilities ...float32) *Program {
	t.Helper()
	dir := t.TempDir()
	result := append(npy.Header(npy.Float32, int64(len(probabilities)/2), 2), spill.Bytes(probabilities)...)
	text := "#!/bin/sh\nset -e\njob=$1\nhere=$(dirname \"$0\")\nanswer() { cp \"$here/answer\" \"$job/probabilities.npy\"; }\n" + body
	path := filepath.Join(dir, "program")
	err := errors.Join(os.WriteFile(filepath.Join(dir, "answer"), result, 0o600), os.WriteFile(path, []byte(text), 0o700))
	if err != nil {
		t.Fatal(err)
	}
	program, err := External(path)
	if err != nil {
		t.Fatal(err)
	}
	return program
}

// newSmallJob has one test row. What the program logs is appended to messages.
func newSmallJob(messages *[]string) *Job {
	return &Job{
		Train:    Labelled{[][]float32{{1, -1, 0}, {-1, -1, 1}}, []int{0, 1}},
		Test:     [][]float32{{1, 1, 0}},
		Classes:  2,
		Progress: func(float64) {},
		Say:      func(text string) { *messages = append(*messages, text) },
	}
}

func runJob(ctx context.Context, p *Program, job *Job) (probabilities []float64, err error) {
	err = p.Run(ctx, job, func(row []float64) { probabilities = append(probabilities, row...) })
	return probabilities, err
}

func TestProgramGetsPrivateFilesWhichAreThenRemoved(t *testing.T) {
	var messages []string
	var progress []float64
	job := newSmallJob(&messages)
	job.Progress = func(fraction float64) { progress = append(progress, fraction) }
	got, err := runJob(t.Context(), writeScript(t, `
echo "say $job"
test "$TMPDIR" = "$job"
cd "$job"
stat -c 'say %a %n' . *
head -c 3000000 /dev/zero
printf '\nchatter\nprogress 0.5\r\nprogress NaN\nprogress 7\n'
answer`, 0.25, 0.75), job)
	if err != nil {
		t.Fatal(err)
	}

	if !slices.Equal(got, []float64{0.25, 0.75}) || !slices.Equal(progress, []float64{0.5}) {
		t.Errorf("probabilities %v, progress %v", got, progress)
	}
	files := slices.Sorted(slices.Values(messages[1:]))
	expected := []string{
		"600 job.json", "600 test.npy", "600 train-classes.npy", "600 train.npy", "600 valid-classes.npy", "600 valid.npy", "700 .",
	}
	if !slices.Equal(files, expected) {
		t.Errorf("the directory held %q", files)
	}
	if _, err := os.Stat(messages[0]); !os.IsNotExist(err) {
		t.Errorf("the directory is still there: %v", err)
	}
}

func TestDirectoriesOfKilledJobsAreRemoved(t *testing.T) {
	program := writeScript(t, "answer", 1, 0)
	t.Setenv("TMPDIR", t.TempDir())
	runningDir, remove, err := createTempDir()
	if err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(filepath.Join(os.TempDir(), tempDirPrefix+"killed"), fstest.MapFS{lockName: {}, "train.npy": {}}); err != nil {
		t.Fatal(err)
	}
	if _, err := runJob(t.Context(), program, newSmallJob(new([]string))); err != nil {
		t.Fatal(err)
	}
	if remaining, _ := filepath.Glob(os.TempDir() + "/*"); !slices.Equal(remaining, []string{runningDir}) {
		t.Errorf("%q remain; expected only the running job's %q", remaining, runningDir)
	}
	if err := remove(); err != nil {
		t.Fatal(err)
	}
}

func TestBadProgramsGetClearErrors(t *testing.T) {
	nan := float32(0)
	nan /= nan
	for _, c := range []struct {
		body          string
		probabilities []float32
		expected      string
	}{
		{"echo out of cheese >&2; exit 3", nil, "exit status 3\nout of cheese"},
		{"answer; exit 1", []float32{1, 0}, "exit status 1"},
		{"true", nil, "ended without writing probabilities.npy"},
		{`echo hello > "$job/probabilities.npy"`, nil, "not a NumPy array"},
		{`answer; truncate -s -1 "$job/probabilities.npy"`, []float32{1, 0}, "damaged"},
		{"answer", []float32{1, 0, 0, 1}, "there are 1 test rows and 2 classes"},
		{"answer", []float32{nan, 1}, "not a number"},
		{"answer", []float32{-1, 2}, "negative"},
		{"answer", []float32{3, 2}, "sums to 5"},
		{"echo views 1 2; cat", nil, "not a training row from 0 to 1"},
		{"echo views; cat", nil, "needs a seed"},
	} {
		_, err := runJob(t.Context(), writeScript(t, c.body, c.probabilities...), newSmallJob(new([]string)))
		if err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s: got %v, expected %q", c.body, err, c.expected)
		}
	}
}

// waitForExit waits until a process is gone, or is a zombie that nobody has reaped.
func waitForExit(t *testing.T, pid string) {
	t.Helper()
	if _, err := strconv.Atoi(pid); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		if err != nil || strings.Contains(string(stat), ") Z ") {
			return
		}
	}
	t.Errorf("process %s still runs", pid)
}

func TestNoProcessOutlivesAJob(t *testing.T) {
	var messages []string
	if _, err := runJob(t.Context(), writeScript(t, "sleep 1000 & echo say $!; answer", 1, 0), newSmallJob(&messages)); err != nil {
		t.Fatal(err)
	}
	waitForExit(t, messages[0])

	ctx, cancel := context.WithCancel(t.Context())
	job := newSmallJob(nil)
	job.Say = func(text string) {
		messages = strings.Fields(text)
		cancel()
	}
	_, err := runJob(ctx, writeScript(t, `trap '' INT TERM; sleep 1000 & echo say $$ $! $job; wait`), job)
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	waitForExit(t, messages[0])
	waitForExit(t, messages[1])
	if _, err := os.Stat(messages[2]); !os.IsNotExist(err) {
		t.Errorf("the directory is still there: %v", err)
	}
}

func TestResumeKeepsStateOnlyUntilTheAnswer(t *testing.T) {
	// The program fails unless it finds the state that it left.
	program := writeScript(t, `
state=$(sed -n 's/.*"state": "\(.*\)".*/\1/p' "$job/job.json")
test -e "$state/model" || { touch "$state/model"; exit 1; }
echo say trained
answer`, 0, 1)
	var messages []string
	job := newSmallJob(&messages)
	job.Resume = filepath.Join(t.TempDir(), "new")
	if _, err := runJob(t.Context(), program, job); err == nil {
		t.Fatal("the first run found state")
	}
	for range 2 {
		if got, err := runJob(t.Context(), program, job); err != nil || !slices.Equal(got, []float64{0, 1}) {
			t.Fatal(got, err)
		}
	}
	if !slices.Equal(messages, []string{"trained", "done in an earlier run"}) {
		t.Errorf("said %q", messages)
	}
	resumeDir, _ := filepath.Glob(job.Resume + "/*/*")
	if len(resumeDir) != 1 || filepath.Base(resumeDir[0]) != probabilitiesFile {
		t.Errorf("kept %q", resumeDir)
	}
	if info, err := os.Stat(job.Resume); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the directory is not private: %v, %v", info, err)
	}

	for what, change := range map[string]func(*Job){
		"seed":  func(j *Job) { j.Seed++ },
		"class": func(j *Job) { j.Train.Class = []int{1, 0} },
		"test":  func(j *Job) { j.Test = [][]float32{{1, 1, 1}} },
	} {
		other := *job
		change(&other)
		if _, err := runJob(t.Context(), program, &other); err == nil {
			t.Errorf("a job with another %s got the old answer or state", what)
		}
	}
}

func TestViewsAreSeededEditsOfARow(t *testing.T) {
	const width = 2000
	row := make([]float32, width)
	for i := range 600 {
		row[i] = -1
		if i%30 < 2 {
			row[i] = 1
		}
	}
	views := func(request string) string {
		var out strings.Builder
		v := viewer{rows: [][]float32{make([]float32, width), row}}
		if err := v.serve(request, &out); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}

	pair, original := views("7 1 1"), string(spill.Bytes(row))
	if len(pair) != 2*len(original) || pair != views("7 1 1") || pair == views("8 1 1") {
		t.Fatal("the seed doesn't settle two rows of views")
	}
	first, second := pair[:len(original)], pair[len(original):]
	if first == second || first == original || second == original {
		t.Error("the views are not different edits")
	}
	padding := string(make([]byte, len(original)))
	if first == padding || views("7 0") != padding {
		t.Error("only an empty row should have an empty view")
	}
}

func FuzzServeRequests(f *testing.F) {
	f.Add("progress 0.5\nsay hello\nviews 1 0 1\nviews 1 -1")
	f.Fuzz(func(t *testing.T, lines string) {
		var responses strings.Builder
		job := newSmallJob(new([]string))
		job.Progress = func(fraction float64) {
			if !(fraction >= 0 && fraction <= 1) {
				t.Errorf("progress %v", fraction)
			}
		}
		_ = serveRequests(strings.NewReader(lines), &responses, job)
		if responses.Len()%(4*len(job.Test[0])) != 0 {
			t.Errorf("%d bytes are not whole rows", responses.Len())
		}
	})
}

func TestMissingPyTorchNamesTheCommandThatInstallsIt(t *testing.T) {
	env := t.TempDir()
	if err := os.Mkdir(env+"/bin", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(env+"/bin/python3", []byte("#!/bin/sh\necho missing: torch\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	for python, expected := range map[string]string{
		env: "python3 has no torch", env + "/none": "there is no Python", "true": "doesn't run as Python",
	} {
		network := Network{Name: "df", Python: python}
		_, err := network.Program(t.Context())
		if err == nil || !strings.Contains(err.Error(), expected) || !strings.Contains(err.Error(), "apt install python3-torch") {
			t.Errorf("%s: %v", python, err)
		}
	}
}
