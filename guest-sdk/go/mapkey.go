package wasmill

import (
	"encoding/binary"
	"strconv"
	"strings"
	"unicode/utf8"
)

const signBit = 1 << 63

// encoding/json escapes two characters that the other SDKs do not. An escaped backslash is passed over.
var unescapeSeparators = strings.NewReplacer(`\\`, `\\`, `\u2028`, "\u2028", `\u2029`, "\u2029")

// encodeMapKey overwrites buffer with the encoding that all SDKs share: a tag byte, and a body that
// sorts as the key does. Going through JSON makes a named type count as what it names.
func encodeMapKey[K any](buffer []byte, key K, what string) []byte {
	text, isText := any(key).(string)
	if isText && !utf8.ValidString(text) {
		fail("%s is not UTF-8: %q", what, text)
	}
	if !isText {
		buffer = appendJSON(buffer[:0], key, what)
		if number, err := strconv.ParseInt(string(buffer), 10, 64); err == nil {
			return binary.BigEndian.AppendUint64(append(buffer[:0], 'i'), uint64(number)^signBit)
		}
		if buffer[0] != '"' {
			json := unescapeSeparators.Replace(string(buffer))
			return append(append(buffer[:0], 'j'), json...)
		}
		text = decode[string](buffer, what)
	}
	return append(append(buffer[:0], 's'), text...)
}

func decodeMapKey[K any](key []byte, what string) K {
	var json []byte
	switch {
	case len(key) == 9 && key[0] == 'i':
		json = strconv.AppendInt(nil, int64(binary.BigEndian.Uint64(key[1:])^signBit), 10)
	case len(key) > 0 && key[0] == 's':
		if text, isText := any(string(key[1:])).(K); isText {
			return text
		}
		json = appendJSON(nil, string(key[1:]), what)
	case len(key) > 0 && key[0] == 'j':
		json = key[1:]
	default:
		fail("%s is not in the SDKs' encoding", what)
	}
	return decode[K](json, what)
}
