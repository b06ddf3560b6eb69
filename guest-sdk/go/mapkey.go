package wasmill

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"reflect"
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
		if number, isWhole := wholeNumber(buffer, key); isWhole {
			return binary.BigEndian.AppendUint64(append(buffer[:0], 'i'), uint64(number)^signBit)
		}
		if hasMendedText(buffer) && !reflect.DeepEqual(decode[K](buffer, what), key) {
			fail("%s is not UTF-8: %s", what, buffer)
		}
		if buffer[0] != '"' {
			body := unescapeSeparators.Replace(string(buffer))
			return append(append(buffer[:0], 'j'), body...)
		}
		text = decode[string](buffer, what)
	}
	return append(append(buffer[:0], 's'), text...)
}

// wholeNumber returns the value of an integer or a whole float that is within an int64.
func wholeNumber[K any](written []byte, key K) (int64, bool) {
	if written[0] != '-' && (written[0] < '0' || written[0] > '9') {
		return 0, false
	}
	if !bytes.ContainsAny(written, ".eE") {
		number, err := strconv.ParseInt(string(written), 10, 64)
		// Beyond this encoding/json writes a float's leading digits and then zeros, which is another integer.
		const exact = 1 << 53
		if -exact <= number && number <= exact || !isFloat(reflect.ValueOf(key)) {
			return number, err == nil
		}
	}
	float, err := strconv.ParseFloat(string(written), 64)
	return int64(float), err == nil && float == math.Trunc(float) && -signBit <= float && float < signBit
}

func isFloat(value reflect.Value) bool {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	return value.CanFloat()
}

// hasMendedText looks for the escape that encoding/json writes for any byte that is not UTF-8, which
// would make one key of several.
func hasMendedText(written []byte) bool {
	escape := []byte(`\ufffd`)
	return bytes.Contains(written, escape) && bytes.Contains(bytes.ReplaceAll(written, []byte(`\\`), nil), escape)
}

func decodeMapKey[K any](key []byte, what string) K {
	var written []byte
	switch {
	case len(key) == 9 && key[0] == 'i':
		written = strconv.AppendInt(nil, int64(binary.BigEndian.Uint64(key[1:])^signBit), 10)
	case len(key) > 0 && key[0] == 's':
		if text, isText := any(string(key[1:])).(K); isText {
			return text
		}
		written = []byte(unescapeSeparators.Replace(string(appendJSON(nil, string(key[1:]), what))))
	case len(key) > 0 && key[0] == 'j':
		written = key[1:]
	default:
		fail("%s is not in the SDKs' encoding", what)
	}
	return decodeBy[K](unmarshalExactly, written, what)
}

// unmarshalExactly reads a number in an `any` as a json.Number. As a float64 it might be rounded, and the
// key would no longer find its entry.
func unmarshalExactly(text []byte, target any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(target)
}
