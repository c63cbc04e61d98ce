package compare

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/internal/text"
)

// LaTeX makes \@nodocument harmless at \begin{document}, which tells whether the file is part of another.
const (
	latexStart = `% \input this file in a table environment, or run pdflatex on it alone. It uses booktabs if that is loaded.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \let\cellshiftend\relax
\else
  \documentclass{article}\pagestyle{empty}
  \setlength{\oddsidemargin}{-0.6in}\setlength{\textwidth}{7.5in}\setlength{\parindent}{0pt}
  \def\cellshiftend{\end{document}}
  \begin{document}
\fi
\begingroup\centering\small
\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}\providecommand{\bottomrule}{\hline}
`
	latexEnd = "\\endgroup\n\\cellshiftend\n"
)

// A tabular can't be broken, so a larger grid is cut into several.
const (
	latexAttacks = 4
	latexRows    = 40
)

// latex returns the grids, with each row's strongest attack in bold.
func (r *Results) latex() []byte {
	var out strings.Builder
	out.WriteString(latexStart)
	for _, g := range r.grids() {
		for rows := range slices.Chunk(g.Rows, latexRows) {
			for first := 0; first < len(g.Attacks); first += latexAttacks {
				writeTabular(&out, g, rows, first, min(first+latexAttacks, len(g.Attacks)))
			}
		}
	}
	fmt.Fprintf(&out, "{\\footnotesize %s\\par}\n", latexText(strings.Join(r.assumptions(), " ")))
	out.WriteString(latexEnd)
	return []byte(out.String())
}

// writeTabular writes some rows of g, for the attacks from first up to end.
func writeTabular(out *strings.Builder, g grid, rows []gridRow, first, end int) {
	line := func(cells ...string) { fmt.Fprintf(out, "%s \\\\\n", strings.Join(cells, " & ")) }
	columns := strings.Repeat("l", len(g.Axes)) + strings.Repeat("r", 2+end-first)
	fmt.Fprintf(out, "\\begin{tabular}{%s}\n\\toprule\n", columns)
	line(fmt.Sprintf(`\multicolumn{%d}{c}{}`, len(g.Axes)), `\multicolumn{2}{c}{Overhead (\%)}`,
		fmt.Sprintf(`\multicolumn{%d}{c}{%s (\%%), 95\%% interval}`, end-first, latexText(g.Measure)))
	line(latexNames(slices.Concat(g.Axes, []string{"Bandwidth", "Latency"}, g.Attacks[first:end]))...)
	out.WriteString("\\midrule\n")
	for _, row := range rows {
		cells := latexNames(row.Names)
		cells = append(cells, strings.TrimSuffix(percent(row.Cost.Bandwidth), "%"), strings.TrimSuffix(percent(row.Cost.Latency), "%"))
		for _, cell := range row.Cells[first:end] {
			cells = append(cells, latexCell(cell))
		}
		line(cells...)
	}
	out.WriteString("\\bottomrule\n\\end{tabular}\\par\\medskip\n")
}

func latexCell(c gridCell) string {
	if !c.Value.Known() {
		return "--"
	}
	value := fmt.Sprintf("%.1f", 100*float64(c.Value))
	if c.Strongest {
		value = `\textbf{` + value + "}"
	}
	return fmt.Sprintf(`%s \makebox[4.8em][l]{\scriptsize(%.1f--%.1f)}`, value, 100*float64(c.Low), 100*float64(c.High))
}

// latexNames cuts long names, since TeX refuses a line that is metres wide.
func latexNames(names []string) (cells []string) {
	for _, name := range names {
		cells = append(cells, latexText(shorten(name, 60)))
	}
	return cells
}

// latexText makes s print as itself in LaTeX's own fonts, with no package loaded.
func latexText(s string) string {
	const accented = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ…"
	var out strings.Builder
	for _, r := range text.Printable(s) {
		switch {
		case strings.ContainsRune(`%&#_`, r):
			fmt.Fprintf(&out, `\%c`, r)
		case strings.ContainsRune("\\{}$^~<>|\"`", r):
			fmt.Fprintf(&out, `\texttt{\char%d}`, r)
		case strings.ContainsRune("[*-'", r): // an argument of \\, or half of a ligature
			fmt.Fprintf(&out, "{%c}", r)
		case r > '~' && !strings.ContainsRune(accented, r):
			fmt.Fprintf(&out, "(%U)", r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}
