package wasmill

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// input is a form of record that is not read by encoding/json.
type input interface {
	read(record []byte, right bool)
	fields() (names []string, known bool)
}

func decodeInput[In any](record []byte, right bool) In {
	if _, ok := any((*In)(nil)).(input); !ok {
		return decode[In](record, "the record")
	}
	value := new(In)
	any(value).(input).read(record, right)
	return *value
}

// Raw is a whole record, as the bytes that it arrived in. They need not be JSON.
type Raw []byte

// Decode reads the record as json.Unmarshal does.
func (r Raw) Decode(target any) error { return unmarshal(r, target, "the record") }

// MarshalJSON lets a record that is JSON be emitted or stored as it is.
func (r Raw) MarshalJSON() ([]byte, error) { return json.RawMessage(r).MarshalJSON() }

// UnmarshalJSON implements json.Unmarshaler.
func (r *Raw) UnmarshalJSON(text []byte) error {
	*r = slices.Clone(text)
	return nil
}

func (r *Raw) read(record []byte, _ bool) { *r = slices.Clone(record) }
func (*Raw) fields() ([]string, bool)     { return nil, false }

// Ignored is a record of which only the key and the time matter. It is neither copied nor parsed.
type Ignored struct{}

func (*Ignored) read([]byte, bool)        {}
func (*Ignored) fields() ([]string, bool) { return nil, true }

// Side is a record of an operator with two inputs. The field of the other input is nil.
type Side[L, R any] struct {
	Left  *L
	Right *R
}

func (s *Side[L, R]) read(record []byte, right bool) {
	if right {
		s.Right = new(decodeInput[R](record, right))
	} else {
		s.Left = new(decodeInput[L](record, right))
	}
}

func (*Side[L, R]) fields() ([]string, bool) {
	left, knowsLeft := fieldsOf[L]()
	right, knowsRight := fieldsOf[R]()
	return append(left, right...), knowsLeft && knowsRight
}

// fieldsOf returns the JSON fields that In reads, if it is sure that it reads no others.
func fieldsOf[In any]() (names []string, known bool) {
	switch form := any(new(In)).(type) {
	case input:
		return form.fields()
	case json.Unmarshaler, encoding.TextUnmarshaler:
		return nil, false
	}
	form := reflect.TypeFor[In]()
	if form.Kind() != reflect.Struct {
		return nil, false
	}
	for i := range form.NumField() {
		field := form.Field(i)
		tag := field.Tag.Get("json")
		if tag == "-" || !field.IsExported() && !field.Anonymous {
			continue
		}
		// A field with no name of its own matches in any case, which the host's selection does not.
		name, _, _ := strings.Cut(tag, ",")
		if name == "" {
			return nil, false
		}
		names = append(names, name)
	}
	return names, true
}

// Key is a record's key as canonical JSON text: `"N14228"` with the quotes, `42`, or `["EWR",7]` for
// several fields. It is empty if the operator has no key. In JSON it is written as that value.
type Key string

// Decode reads the key into a string, a number, or an array for several fields.
func (k Key) Decode(target any) error { return unmarshal(k.json(), target, "the key") }

// MarshalJSON implements json.Marshaler.
func (k Key) MarshalJSON() ([]byte, error) { return k.json(), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (k *Key) UnmarshalJSON(text []byte) error {
	if *k = Key(text); *k == "null" {
		*k = ""
	}
	return nil
}

func (k Key) json() []byte {
	if k == "" {
		return []byte("null")
	}
	return []byte(k)
}
