package site

import (
	"crypto/tls"
	"fmt"
	"hash/fnv"
	"html"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const (
	resultBytes, resultSpread = 50e3, 0.5 // of a result page, over keywords
	maxThumbnails             = 8
	thumbnailBytes            = 6e3
	resultVariation           = 0.015 // between visits
)

const (
	searchHead = pageHead + `<link rel=stylesheet href=/style><form action=/search><input name=q autocomplete=off></form>` +
		`<pre></pre><script src=/script></script>`
	searchScript = `document.querySelector("input").oninput = async e => {
	const reply = await fetch("/suggest?q=" + encodeURIComponent(e.target.value));
	document.querySelector("pre").textContent = await reply.text();
};`
)

// An Engine is a search engine. Its front page has a box that fetches
// suggestions at each key, and /search?q=KEYWORD gives a result page whose text
// and pictures depend on the keyword.
type Engine struct {
	// Domain is the engine's name. Its certificate covers every host directly under it.
	Domain string

	seed uint64
	cert tls.Certificate
}

// NewEngine makes up an engine, whose results depend only on the seed.
func NewEngine(domain string, seed uint64) (*Engine, error) {
	cert, err := selfSigned("*." + domain)
	return &Engine{Domain: domain, seed: seed, cert: cert}, err
}

func (e *Engine) about(text string) *rand.Rand {
	h := fnv.New64a()
	h.Write([]byte(text))
	return rand.New(rand.NewPCG(e.seed, h.Sum64()))
}

const consonants, vowels = "bdfgklmnprstvz", "aeiou"

func syllable(n int) string {
	return string([]byte{consonants[n%len(consonants)], vowels[n/len(consonants)%len(vowels)]})
}

func word(rng *rand.Rand) (w string) {
	for range 1 + rng.IntN(3) {
		w += syllable(rng.IntN(len(consonants) * len(vowels)))
	}
	return w
}

// Keyword returns the engine's ith keyword. No two are the same.
func (e *Engine) Keyword(i int) string {
	const syllables = len(consonants) * len(vowels)
	keyword := word(e.about(strconv.Itoa(i))) + " " + syllable(i)
	for i /= syllables; i > 0; i /= syllables {
		keyword += syllable(i)
	}
	return keyword
}

// Serve serves one visit's version of the engine, as Site.Serve does.
func (e *Engine) Serve(listener net.Listener, rng *rand.Rand) (stop func()) {
	seed, wait := rng.Uint64(), drawWait(rng)
	mux := http.NewServeMux()
	// build draws what is always so for a query from fixed, and the rest from now.
	handle := func(pattern string, k kind, build func(q string, fixed, now *rand.Rand) (source string, size float64)) {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			uri := r.URL.Path + "?" + r.URL.Query().Encode()
			now := rand.New(rand.NewPCG(seed, e.about(uri).Uint64()))
			source, size := build(r.FormValue("q"), e.about(uri), now)
			respond(w, k, source, int(size), vary(wait, now))
		})
	}
	constant := func(pattern string, k kind, source string, size float64) {
		handle(pattern, k, func(string, *rand.Rand, *rand.Rand) (string, float64) { return source, size })
	}
	constant("/{$}", page, searchHead, 14e3)
	constant("/style", style, "input{width:30em}", 8e3)
	constant("/script", script, searchScript, 30e3)
	handle("/suggest", script, func(q string, fixed, _ *rand.Rand) (string, float64) {
		var list strings.Builder
		for range 3 + fixed.IntN(8) {
			fmt.Fprintf(&list, "// %q\n", q+word(fixed))
		}
		return list.String(), 700 * logNormal(fixed, 0.6)
	})
	handle("/thumbnail", picture, func(_ string, fixed, now *rand.Rand) (string, float64) {
		return "", thumbnailBytes * logNormal(fixed, 0.7) * logNormal(now, resultVariation)
	})
	handle("/search", page, results)
	return serve(listener, mux, e.cert)
}

func results(q string, fixed, now *rand.Rand) (source string, size float64) {
	var b strings.Builder
	b.WriteString(searchHead)
	for range 10 {
		fmt.Fprintf(&b, "<p>%s %s</p>", html.EscapeString(q), word(fixed))
	}
	thumbnail := func(name string) { fmt.Fprintf(&b, `<img src="/thumbnail?q=%s">`, url.QueryEscape(name)) }
	for i := range fixed.IntN(maxThumbnails + 1) {
		thumbnail(fmt.Sprint(q, "/", i))
	}
	if now.IntN(8) == 0 {
		thumbnail(fmt.Sprint("advert/", now.Uint32()))
	}
	// The least keeps a real result from counting as a refusal.
	return b.String(), max(12e3, resultBytes*logNormal(fixed, resultSpread)*logNormal(now, resultVariation))
}
