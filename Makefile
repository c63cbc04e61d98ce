# make demo   install what is missing, then record traces on a private Tor network
# make test   install what is missing, then run every test with the race detector
# make patch-test  run the patch's tests on the tor of Debian 12 and of Debian 13
# make lint   run golangci-lint, and flake8 and mypy on the networks
# make deb    build the two Debian packages in dist/
# make trial  as root, try those packages under a real systemd, in Debian 12 and 13 containers
# make soak   run the daemon for 10 minutes at ten times a 1 Gbit/s exit's cell rate
# make crawl-soak  crawl 500 awkward pages on a private network, while the client and the exit restart
# make kills  send 100,000 traces through NATS while servers, daemons and workers are killed
# make bench  print the speed table
# make bench-largest  run the CellShift paper's largest job on up to a million traces
# make reproduce  run both papers' experiments in the lab, and rewrite docs/results.md; PART=table2 runs one part

LINT_VERSION := v2.15.0

# Debian packages: to build the patched tor, and for the tests and benchmarks.
TOR_PACKAGES := build-essential dpkg-dev patch pkg-config libevent-dev libssl-dev zlib1g-dev libpsl-dev \
	libsystemd-dev libseccomp-dev libcap-dev liblzma-dev libzstd-dev
TEST_PACKAGES := python3-numpy python3-torch xz-utils systemd python3-h5py hdf5-filter-plugin-blosc-serial zstd tshark curl rsync \
	gpg gpg-agent lintian chromium chromium-headless-shell firefox-esr texlive-latex-base texlive-latex-recommended poppler-utils
LINT_PACKAGES := python3-numpy python3-torch flake8 mypy
BENCH_PACKAGES := python3-sklearn python3-libsvm

SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

# $(call need,PACKAGES) installs those that are missing.
define need
@missing=$$(for p in $(1); do dpkg-query -W -f='$${Status}\n' $$p 2>/dev/null | grep -q 'ok installed' || echo $$p; done); \
if [ -n "$$missing" ]; then echo installing $$missing; $(SUDO) apt-get update -qq; \
$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing; fi
endef

.PHONY: build demo test lint bench

# The commit is stamped in wherever git can tell it, whatever GOFLAGS says.
STAMP = $(shell git rev-parse --is-inside-work-tree 2>/dev/null || echo false)

build:
	CGO_ENABLED=0 go build -buildvcs=$(STAMP) -o bin/ ./cmd/cellshift ./cmd/cellshift-relay

.PHONY: deb trial soak

deb:
	packaging/build-deb dist

# make trial SUITES=trixie STORIES=setup runs one of the six. upgrade-COMMIT starts from that release's package.
SUITES := bookworm trixie
STORIES := setup upgrade-16f2061 upgrade-fa4b997

dist/_releases/%.deb:
	rm -rf dist/_releases/$* && mkdir -p dist/_releases/$*
	git archive $* | tar -xC dist/_releases/$*
	deb=$$(GIT_DIR=/nonexistent VERSION=0~0 dist/_releases/$*/packaging/build-deb dist/_releases/$*/dist) && mv $$deb $@
	rm -r dist/_releases/$*

# The Debians belong to root, so they are kept where the go command doesn't look.
trial: $(patsubst upgrade-%,dist/_releases/%.deb,$(filter upgrade-%,$(STORIES)))
	$(call need,debootstrap systemd-container apt-utils dpkg-dev gpg gpg-agent)
	debs=$$(packaging/build-deb dist) && for suite in $(SUITES); do for story in $(STORIES); do \
		$(SUDO) packaging/trial/run dist/_trial $$suite $$story $$debs $^ || exit 1; done; done

# Unpacked, because installing the package would start a server.
bin/promtool:
	$(SUDO) apt-get update -qq
	mkdir -p bin && cd bin && apt-get -qq download $$(apt-cache show promtool 2>/dev/null | grep -q . && echo promtool || echo prometheus)
	dpkg-deb --fsys-tarfile bin/prom*.deb | tar -xC bin --strip-components 3 ./usr/bin/promtool && rm bin/prom*.deb

test: bin/promtool

# Debian's NATS server, unpacked for the same reason, and the client for the manual's subscriber.
bin/nats-server:
	$(SUDO) apt-get update -qq
	mkdir -p bin && cd bin && apt-get -qq download nats-server
	dpkg-deb --fsys-tarfile bin/nats-server_*.deb | tar -xC bin --strip-components 3 --wildcards './usr/*bin/nats-server' && rm bin/nats-server_*.deb

bin/node_modules/nats:
	$(if $(shell command -v npm),,$(call need,nodejs npm))
	npm install --silent --no-save --no-audit --ignore-scripts --prefix bin nats@2.29.3

test: bin/nats-server bin/node_modules/nats

.PHONY: kills
kills: bin/nats-server
	go test -count 1 -p 1 -timeout 1h -v -run 'EveryTraceReaches|TwoWorkers' ./daemon ./cmd/cellshift -traces 100000

soak:
	go test -count 1 -timeout 1h -v -run '^TestSoak$$' ./daemon -soak 10m

.PHONY: crawl-soak
crawl-soak:
	$(call need,$(TOR_PACKAGES) chromium-headless-shell)
	go test -count 1 -timeout 1h -v -run '^TestCrawlSoak$$' ./lab/crawl -loads 500

demo: build
	$(call need,$(TOR_PACKAGES))
	bin/cellshift lab demo --force

test:
	$(call need,$(TOR_PACKAGES) $(TEST_PACKAGES) qemu-user-static)
	go vet ./...
	GOARCH=arm64 go build ./...
	GOARCH=arm64 go vet ./eval/internal/simd
	GOARCH=arm64 go test -exec qemu-aarch64-static -run 'AgreesWithGo|DecayIsExp|LearnOnlyWhatIsThere' ./eval/internal/simd ./eval/classify
	go test -race -p 4 -timeout 14m ./...

.PHONY: patch-test
patch-test:
	$(call need,$(TOR_PACKAGES))
	for release in bookworm trixie; do go test -count 1 -timeout 30m ./lab/internal/patchtest -release $$release || exit 1; done

LINT := $(shell go env GOPATH)/bin/golangci-lint

lint:
	@go version -m $(LINT) 2>/dev/null | grep -q 'golangci-lint/v2.$(LINT_VERSION)' || \
		GOBIN=$(dir $(LINT)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	$(LINT) run ./...
	$(call need,$(LINT_PACKAGES))
	cd eval/internal/deep/python && /usr/bin/python3 -m flake8 && /usr/bin/python3 -m mypy --cache-dir $(CURDIR)/bin/.mypy .

# The musts are for AVX2 alone. These turn AVX-512 off in Go, the C library, PyTorch, NumPy and OpenBLAS.
# Go's checksums go by vpclmulqdq, and each NumPy warns of the other versions' names.
AVX2_ALONE := GODEBUG=cpu.avx512f=off,cpu.avx512vl=off,cpu.vpclmulqdq=off GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX512VL \
	ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2 OPENBLAS_CORETYPE=Haswell \
	NPY_DISABLE_CPU_FEATURES='AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR X86_V4' \
	PYTHONWARNINGS='ignore:During parsing environment variable'
HAS_AVX512 = $(shell grep -ow -m1 avx512f /proc/cpuinfo)
BENCH_ENV = $(if $(HAS_AVX512),$(if $(filter on,$(AVX512)),,$(AVX2_ALONE)))
AVX512_STATE = $(if $(HAS_AVX512),AVX-512 $(if $(BENCH_ENV),off,on),no AVX-512)

# make bench ROW=Kernel runs only BenchmarkTargetKernel, and ROW='SVM|Grid' runs two.
# SKIP='Networks|Grid' leaves two out, and AVX512=on lets everything use AVX-512.
bench: private SHELL := bash
bench: private .SHELLFLAGS := -o pipefail -c
bench:
	$(call need,$(TOR_PACKAGES) $(TEST_PACKAGES) $(BENCH_PACKAGES))
	@echo "$$(LC_ALL=C lscpu | sed -n 's/^Model name: *//p' | head -1), $$(nproc) cores, $(AVX512_STATE), $$(go env GOVERSION)"
	@echo
	@echo '| Work | Ours | Baseline | Score | Target | Result |'
	@echo '|---|---|---|---|---|---|'
	@packages=$$(grep -rlE --include '*_test.go' '^func BenchmarkTarget($(or $(ROW),.))' . | xargs -r dirname | sort -u); \
	test -n "$$packages" || { echo 'no benchmark matches ROW' >&2; exit 1; }; \
	$(BENCH_ENV) go test -p 1 -run '^$$' -bench 'Target($(ROW))' $(if $(SKIP),-skip 'Target($(SKIP))') -benchtime 1x -timeout 2h \
		$$packages 2>&1 | \
		grep -Ev --line-buffered '^(goos|goarch|pkg|cpu|ok|PASS|Benchmark|GODEBUG|\?|$$| *[0-9]+[[:blank:]])'

# docs/compare.md lists the parts.
PART := all

# The paper's largest job on 100,000 made-up traces and on a million. TRACES=100000 runs only the first.
.PHONY: bench-largest
bench-largest:
	$(BENCH_ENV) go test -run '^$$' -bench 'LargestJob/^$(or $(TRACES),.*)$$' -benchtime 1x -timeout 2h ./cmd/cellshift

.PHONY: reproduce
reproduce: build
	$(call need,$(TOR_PACKAGES) chromium-headless-shell firefox-esr python3-numpy python3-torch)
	CGO_ENABLED=0 go build -o bin/reproduce ./lab/reproduce
	bin/reproduce -part $(PART)
