package view

import (
	"fmt"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/belay-harness/belay/session"
)

// Dim is for what matters less. Like the other colours, it takes text that is already safe.
func (p Palette) Dim(text string) string { return p.lines(dim, text) }

// Warn is for what needs a person's attention.
func (p Palette) Warn(text string) string { return p.lines(yellow, text) }

// Accent is for marks and keys.
func (p Palette) Accent(text string) string { return p.lines(cyan, text) }

// lines paints each line by itself, so that any of them can be shown without the others.
func (p Palette) lines(c colour, text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = p.paint(c, line)
	}
	return strings.Join(lines, "\n")
}

// Patch colours a whole patch, and makes it safe.
func (p Palette) Patch(patch string) string {
	return p.block(Safe(strings.ReplaceAll(patch, "\r\n", "\n")), 0, diffColour)
}

// Spent says in a few words what a job has used.
func Spent(job session.Summary) string {
	text := Plural(job.Steps, "step") + " · " + Count(job.Usage.Total()) + " tokens"
	if job.Usage.CostUSD != nil {
		text = Plural(job.Steps, "step") + " · " + cost(job.Usage)
	}
	if window := job.Settings.ContextWindow; window > 0 {
		return fmt.Sprintf("%s · context %d%%", text, 100*job.Context/window)
	}
	return text + " · context " + Count(job.Context)
}

// Fit breaks painted lines to a width. Prose breaks between words. A line of a command, a diff or
// output loses not even a space, and goes on behind another bar, so that it cannot pass for two lines.
func (p Palette) Fit(text string, width int) string {
	bar := p.paint(dim, "│") + " "
	lines := strings.Split(untab(text), "\n")
	for i, line := range lines {
		if ansi.StringWidth(line) <= width {
			continue
		}
		rest := strings.TrimLeft(line, " ")
		margin := line[:len(line)-len(rest)]
		if quoted, isQuoted := strings.CutPrefix(rest, bar); isQuoted {
			lines[i] = Hang(margin+bar, margin+p.paint(dim, "┆")+" ", Break(quoted, width-len(margin)-2))
		} else {
			lines[i] = Hang(margin, margin+"  ", Wrap(rest, width-len(margin)-2))
		}
	}
	return strings.Join(lines, "\n")
}

// narrowest is the least width that text is broken to, however deeply it is indented.
const narrowest = 8

// Wrap breaks painted text between words.
func Wrap(text string, width int) string {
	const unbreakable = "\u2011" // stands in for hyphens, so that flags and names stay whole
	hyphen := "-"
	if strings.Contains(text, unbreakable) {
		hyphen = unbreakable
	}
	wrapped := ansi.Wrap(strings.ReplaceAll(untab(text), hyphen, unbreakable), max(width, narrowest), "")
	return Break(strings.ReplaceAll(wrapped, unbreakable, hyphen), width)
}

// Break breaks painted text at a width. Each line opens and closes its own colours.
func Break(text string, width int) string {
	var b strings.Builder
	w := lipgloss.NewWrapWriter(&b)
	_, _ = w.Write([]byte(ansi.Hardwrap(untab(text), max(width, narrowest), true)))
	_ = w.Close()
	return b.String()
}

// Hang puts one prefix before the first line, and another before the rest.
func Hang(first, rest, text string) string {
	return first + strings.ReplaceAll(text, "\n", "\n"+rest)
}

func untab(text string) string { return strings.ReplaceAll(text, "\t", "    ") }
