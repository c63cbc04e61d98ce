version: "2"

run:
  build-tags: [manual]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
    - wastedassign
  settings:
    lll:
      line-length: 140
      tab-width: 4
    # Which folder may import which, and where each large library is kept.
    depguard:
      rules:
        trace:
          list-mode: lax
          files: ["${base-path}/trace/**", "!$test"]
          allow:
            - github.com/cellshift/cellshift/internal
            - github.com/cellshift/cellshift/trace
          deny:
            - {pkg: github.com/cellshift/cellshift, desc: "trace may import only: nothing else of ours"}
        shift:
          list-mode: lax
          files: ["${base-path}/shift/**", "!$test"]
          allow:
            - github.com/cellshift/cellshift/internal
            - github.com/cellshift/cellshift/shift
            - github.com/cellshift/cellshift/trace
          deny:
            - {pkg: github.com/cellshift/cellshift, desc: "shift may import only: trace"}
        torctl:
          list-mode: lax
          files: ["${base-path}/torctl/**", "!$test"]
          allow:
            - github.com/cellshift/cellshift/internal
            - github.com/cellshift/cellshift/torctl
            - github.com/cellshift/cellshift/trace
          deny:
            - {pkg: github.com/cellshift/cellshift, desc: "torctl may import only: trace"}
        collector:
          list-mode: lax
          files: ["${base-path}/collector/**", "!$test"]
          allow:
            - github.com/cellshift/cellshift/internal
            - github.com/cellshift/cellshift/collector
            - github.com/cellshift/cellshift/torctl
            - github.com/cellshift/cellshift/trace
          deny:
            - {pkg: github.com/cellshift/cellshift, desc: "collector may import only: torctl trace"}
        sink:
          list-mode: lax
          files: ["${base-path}/sink/**", "!$test"]
          allow:
            - github.com/cellshift/cellshift/internal
            - github.com/cellshift/cellshift/sink
            - github.com/cellshift/cellshift/trace
          deny:
            - {pkg: github.com/cellshift/cellshift, desc: "sink may import only: trace"}
        pipeline:
          list-mode: lax
          files: ["${base-path}/pipeline/**", "!$test"]
          allow:
            - github.com/cellshift/cellshift/internal
            - github.com/cellshift/cellshift/pipeline
            - github.com/cellshift/cellshift/trace
            - github.com/cellshift/cellshift/shift
            - github.com/cellshift/cellshift/sink
          deny:
            - {pkg: github.com/cellshift/cellshift, desc: "pipeline may import only: trace shift sink"}
        daemon:
          list-mode: lax
          files: ["${base-path}/daemon/**", "!$test"]
          allow:
            - github.com/cellshift/cellshift/internal
            - github.com/cellshift/cellshift/daemon
            - github.com/cellshift/cellshift/trace
            - github.com/cellshift/cellshift/shift
            - github.com/cellshift/cellshift/torctl
            - github.com/cellshift/cellshift/collector
            - github.com/cellshift/cellshift/sink
            - github.com/cellshift/cellshift/pipeline
          deny:
            - {pkg: github.com/cellshift/cellshift, desc: "daemon may import only: trace shift torctl collector sink pipeline"}
        eval:
          list-mode: lax
          # Only eval/run opens inputs and outputs.
          files: ["${base-path}/eval/**", "!${base-path}/eval/run/**", "!$test"]
          allow:
            - github.com/cellshift/cellshift/internal
            - github.com/cellshift/cellshift/eval
            - github.com/cellshift/cellshift/trace
          deny:
            - {pkg: github.com/cellshift/cellshift, desc: "eval may import only: trace"}
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**", "!$test"]
          allow:
            - github.com/cellshift/cellshift/internal
            - github.com/cellshift/cellshift/trace
          deny:
            - {pkg: github.com/cellshift/cellshift, desc: "internal may import only: trace"}
        only-bine:
          list-mode: lax
          files: ["!${base-path}/torctl/**", "!$test"]
          deny:
            - {pkg: github.com/cretz/bine, desc: "bine stays in torctl"}
        only-nats:
          list-mode: lax
          files: ["!${base-path}/sink/**", "!${base-path}/internal/streamtest/**", "!$test"]
          deny:
            - {pkg: github.com/nats-io/nats.go, desc: "nats stays in sink"}
        only-toml:
          list-mode: lax
          files: ["!${base-path}/daemon/**", "!$test"]
          deny:
            - {pkg: github.com/BurntSushi/toml, desc: "toml stays in daemon"}
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
