package wasmill

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// The JSON of text and numbers. In Wasm each call and each turn of a loop is costly, so these make few.

// specials is not zero if a word has a byte that is beyond ASCII, a control character, a quote or a backslash.
func specials(word uint64) uint64 {
	const ones = 0x0101010101010101
	return (word | (word - ' '*ones) | ((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones)) & (0x80 * ones)
}

// wordAt returns the 8 bytes at an offset, which the caller has checked.
func wordAt(text string, at int) uint64 {
	return *(*uint64)(unsafe.Add(unsafe.Pointer(unsafe.StringData(text)), at))
}

// isPlain says whether encoding/json writes text as it is.
func isPlain(text string) bool {
	if last := len(text) - 8; last >= 0 {
		found := specials(wordAt(text, 0)) | specials(wordAt(text, last))
		for at := 8; at < last; at += 8 {
			found |= specials(wordAt(text, at))
		}
		if found == 0 {
			return true
		}
	}
	var all byte
	for i := range len(text) {
		if text[i] < ' ' || text[i] == '"' || text[i] == '\\' {
			return false
		}
		all |= text[i]
	}
	return all < utf8.RuneSelf || utf8.ValidString(text) && !strings.ContainsAny(text, "\u2028\u2029")
}

// cutText reads a JSON string that has no escape from the start of json.
func cutText(json string) (text, rest string, ok bool) {
	json, isOpened := strings.CutPrefix(json, `"`)
	text, rest, isClosed := strings.Cut(json, `"`)
	return text, rest, isOpened && isClosed && isPlain(text)
}

// numberEnd returns the length of the JSON number with no exponent at the start of text, or 0.
func numberEnd(text string) int {
	digitsEnd := func(i int) int {
		for i < len(text) && text[i] >= '0' && text[i] <= '9' {
			i++
		}
		return i
	}
	start := len(text) - len(strings.TrimPrefix(text, "-"))
	end := digitsEnd(start)
	if end == start || end > start+1 && text[start] == '0' {
		return 0
	}
	if end < len(text) && text[end] == '.' && digitsEnd(end+1) > end+1 {
		return digitsEnd(end + 1)
	}
	return end
}

func cutInteger(json string) (number int64, rest string, ok bool) {
	end := numberEnd(json)
	number, err := strconv.ParseInt(json[:end], 10, 64)
	return number, json[end:], err == nil
}

func cutFloat(json string) (number float64, rest string, ok bool) {
	end := numberEnd(json)
	number, err := strconv.ParseFloat(json[:end], 64)
	return number, json[end:], err == nil
}

func appendInteger(out []byte, number int64) []byte {
	switch n := uint64(number); {
	case n < 10:
		return append(out, byte('0'+n))
	case n < 100:
		return append(out, byte('0'+n/10), byte('0'+n%10))
	}
	return strconv.AppendInt(out, number, 10)
}

// appendFloat gives up outside the range in which encoding/json writes no exponent.
func appendFloat(out []byte, number float64) ([]byte, bool) {
	size := math.Abs(number)
	return strconv.AppendFloat(out, number, 'f', -1, 64), size == 0 || size >= 1e-6 && size < 1e21
}
