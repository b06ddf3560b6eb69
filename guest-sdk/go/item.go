package wasmill

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// item is a JSON value in the form in which it has crossed or will cross to the host. Its zero value is
// no value. It is immutable, so it shares nothing with the operator that a handler could change.
type item struct {
	kind itemKind
	// An integer, or the bits of a float.
	number int64
	// UTF-8 text, or JSON. A float has its JSON if the host has given that.
	text string
}

type itemKind uint8

// Map keys of different kinds sort in this order.
const (
	itemMissing itemKind = iota
	itemInteger
	itemJSON
	itemText
	itemFloat
)

var null = item{kind: itemJSON, text: "null"}

func jsonItem(json []byte) item { return item{kind: itemJSON, text: string(json)} }

func (it item) float() float64 { return math.Float64frombits(uint64(it.number)) }

// appendJSON appends nothing for no value.
func (it item) appendJSON(out []byte) []byte {
	switch {
	case it.kind == itemInteger:
		return appendInteger(out, it.number)
	case it.kind == itemText:
		return appendQuoted(out, it.text)
	case it.kind == itemFloat && it.text == "":
		text := strconv.FormatFloat(it.float(), 'g', -1, 64)
		if !strings.ContainsAny(text, ".e") {
			text += ".0"
		}
		return append(out, text...)
	}
	return append(out, it.text...)
}

// appendQuoted escapes only what JSON requires, so text that had no escape gets its own JSON back.
func appendQuoted(out []byte, text string) []byte {
	const escaped, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	if out = append(out, '"'); isPlain(text) {
		return append(append(out, text...), '"')
	}
	for _, char := range []byte(text) {
		if i := strings.IndexByte(escaped, char); i >= 0 {
			out = append(out, '\\', letters[i])
		} else if char < ' ' {
			out = fmt.Appendf(out, `\u%04x`, char)
		} else {
			out = append(out, char)
		}
	}
	return append(out, '"')
}
