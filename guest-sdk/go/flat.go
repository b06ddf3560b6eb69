package wasmill

import (
	"encoding"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// In Wasm, encoding/json takes most of an operator's time. This is a short cut for the commonest case:
// a struct of tagged scalars, in compact JSON with no escapes. It gives up on all else, errors included,
// and so never has a result of its own.

type flatField struct {
	// The field's name as it is written: `"name":`.
	label string
	kind  reflect.Kind
	isKey bool
}

// Nil for a type that is not flat.
var flatTypes = map[reflect.Type][]flatField{}

func flatFieldsOf(form reflect.Type) []flatField {
	fields, isKnown := flatTypes[form]
	if !isKnown {
		fields = findFlatFields(form)
		flatTypes[form] = fields
	}
	return fields
}

func hasOwnEncoding(form reflect.Type) bool {
	switch reflect.New(form).Interface().(type) {
	case json.Marshaler, json.Unmarshaler, encoding.TextMarshaler, encoding.TextUnmarshaler, *json.Number:
		return true
	}
	return false
}

func findFlatFields(form reflect.Type) (fields []flatField) {
	const nameLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	if hasOwnEncoding(form) {
		return nil
	}
	for i := range form.NumField() {
		field := form.Field(i)
		name := field.Tag.Get("json")
		flat := flatField{`"` + name + `":`, field.Type.Kind(), field.Type == reflect.TypeFor[Key]()}
		isRepeated := slices.ContainsFunc(fields, func(other flatField) bool { return other.label == flat.label })
		if !field.IsExported() || name == "" || strings.Trim(name, nameLetters) != "" || isRepeated ||
			!flat.isKey && hasOwnEncoding(field.Type) {
			return nil
		}
		switch flat.kind {
		case reflect.String, reflect.Bool, reflect.Int, reflect.Int64, reflect.Float64:
			fields = append(fields, flat)
		default:
			return nil
		}
	}
	return fields
}

// isPlain says whether text stands in JSON as it is.
func isPlain(text string) bool {
	var all byte
	for i := range len(text) {
		if text[i] < ' ' || text[i] == '"' || text[i] == '\\' {
			return false
		}
		all |= text[i]
	}
	return all < utf8.RuneSelf || utf8.ValidString(text) && !strings.ContainsAny(text, "\u2028\u2029")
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

func appendFlat(out []byte, value reflect.Value) ([]byte, bool) {
	if value.Kind() != reflect.Struct {
		return nil, false
	}
	fields, separator, ok := flatFieldsOf(value.Type()), byte('{'), false
	for i, field := range fields {
		out, separator = append(append(out, separator), field.label...), ','
		if out, ok = field.append(out, value.Field(i)); !ok {
			return nil, false
		}
	}
	return append(out, '}'), ok
}

func (f flatField) append(out []byte, value reflect.Value) ([]byte, bool) {
	switch f.kind {
	case reflect.Bool:
		return strconv.AppendBool(out, value.Bool()), true
	case reflect.Int, reflect.Int64:
		return strconv.AppendInt(out, value.Int(), 10), true
	case reflect.Float64:
		// Outside this range encoding/json writes an exponent.
		size := math.Abs(value.Float())
		return strconv.AppendFloat(out, value.Float(), 'f', -1, 64), size == 0 || size >= 1e-6 && size < 1e21
	}
	text := value.String()
	if !f.isKey {
		return append(append(append(out, '"'), text...), '"'), isPlain(text)
	}
	isText := len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"' && isPlain(text[1:len(text)-1])
	return append(out, text...), isText || text != "" && numberEnd(text) == len(text)
}

// readFlat may have set some fields when it gives up.
func readFlat(record []byte, target reflect.Value) (ok bool) {
	if target.Kind() != reflect.Struct {
		return false
	}
	fields := flatFieldsOf(target.Type())
	if fields == nil {
		return false
	}
	// One copy holds every string.
	text := string(record)
	for separator := byte('{'); len(text) > 0 && text[0] == separator; separator = ',' {
		text = text[1:]
		i := slices.IndexFunc(fields, func(field flatField) bool { return strings.HasPrefix(text, field.label) })
		if i < 0 {
			return false
		}
		if text, ok = fields[i].read(text[len(fields[i].label):], target.Field(i)); !ok {
			return false
		}
	}
	return ok && text == "}"
}

func (f flatField) read(text string, target reflect.Value) (rest string, ok bool) {
	switch f.kind {
	case reflect.Bool:
		target.SetBool(strings.HasPrefix(text, "true"))
		return strings.CutPrefix(text, strconv.FormatBool(target.Bool()))
	case reflect.Int, reflect.Int64:
		end := numberEnd(text)
		number, err := strconv.ParseInt(text[:end], 10, target.Type().Bits())
		target.SetInt(number)
		return text[end:], err == nil
	case reflect.Float64:
		end := numberEnd(text)
		number, err := strconv.ParseFloat(text[:end], 64)
		target.SetFloat(number)
		return text[end:], err == nil
	}
	text, isOpened := strings.CutPrefix(text, `"`)
	text, rest, isClosed := strings.Cut(text, `"`)
	target.SetString(text)
	return rest, isOpened && isClosed && !f.isKey && isPlain(text)
}
