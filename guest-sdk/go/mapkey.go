package wasmill

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"wasmill/internal/abi"
)

const signBit = 1 << 63

// encoding/json escapes two characters that the other SDKs do not. An escaped backslash is passed over.
var unescapeSeparators = strings.NewReplacer(`\\`, `\\`, `\u2028`, "\u2028", `\u2029`, "\u2029")

// mapKey is a map key in the form that all SDKs share: an integer, text, or the JSON of anything else.
// Its zero value is below every key.
type mapKey item

// compare orders keys as their bytes are ordered.
func (k mapKey) compare(other mapKey) int {
	switch {
	case k.kind != other.kind:
		return int(k.kind) - int(other.kind)
	case k.kind == itemInteger:
		return cmp.Compare(k.number, other.number)
	}
	return strings.Compare(k.text, other.text)
}

// append appends a tag byte, and a body that sorts as the key does.
func (k mapKey) append(out []byte) []byte {
	switch k.kind {
	case itemInteger:
		return binary.BigEndian.AppendUint64(append(out, 'i'), uint64(k.number)^signBit)
	case itemJSON:
		return append(append(out, 'j'), k.text...)
	case itemText:
		return append(append(out, 's'), k.text...)
	}
	return out
}

// keyAt reads a column of map keys, which is all JSON if they are of several kinds.
func keyAt(keys *abi.Column, row int) mapKey {
	key := itemAt(keys, row)
	if key.kind != itemJSON {
		return mapKey(key)
	} else if key.text[0] == '"' {
		return mapKey{kind: itemText, text: codecFor[string]("a map key").decode(key)}
	} else if number, rest, ok := cutInteger(key.text); ok && rest == "" {
		return mapKey{kind: itemInteger, number: number}
	}
	return mapKey(key)
}

// encodeKey goes through JSON for all but text and integers, so that a type counts as what it is written as.
func (c codec[K]) encodeKey(key K) mapKey {
	if plain := c.scalar(key); plain.kind == itemText && !utf8.ValidString(plain.text) {
		fail("%s is not UTF-8: %q", c.what, plain.text)
	} else if plain.kind == itemText || plain.kind == itemInteger {
		return mapKey(plain)
	}
	written := appendJSON(nil, key, c.what)
	if number, isWhole := wholeNumber(written, key); isWhole {
		return mapKey{kind: itemInteger, number: number}
	}
	if hasMendedText(written) && !reflect.DeepEqual(c.decode(jsonItem(written)), key) {
		fail("%s is not UTF-8: %s", c.what, written)
	}
	if written[0] == '"' {
		return mapKey{kind: itemText, text: codecFor[string](c.what).decode(jsonItem(written))}
	}
	return mapKey{kind: itemJSON, text: unescapeSeparators.Replace(string(written))}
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

func (c codec[K]) decodeKey(key mapKey) K { return c.decodeBy(unmarshalExactly, item(key)) }

// unmarshalExactly reads a number in an `any` as a json.Number. As a float64 it might be rounded, and the
// key would no longer find its entry.
func unmarshalExactly(text []byte, target any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(target)
}
