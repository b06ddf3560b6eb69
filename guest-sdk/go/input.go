package wasmill

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"wasmill/internal/abi"
)

// record is a record as the host gives it: its bytes, or a row of its selected fields.
type record struct {
	bytes []byte
	// Nil if no fields are selected.
	fields  *selection
	row     int
	isRight bool
}

// selection is the selected fields of a call's records.
type selection struct {
	table
	// For each name that was asked for, its column. Two inputs may ask for the same.
	places []int
}

func selectFields(names []string) *selection {
	var distinct []string
	places := make([]int, len(names))
	for i, name := range names {
		if !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
		places[i] = slices.Index(distinct, name)
	}
	abi.Host.SelectFields(distinct)
	return &selection{table{labels: labelsOf(distinct)}, places}
}

func (r *record) json() []byte {
	if r.fields != nil {
		return r.fields.appendObject(nil, r.row)
	}
	return r.bytes
}

// input is a form of record that is not read by encoding/json.
type input interface {
	read(record *record)
	fields() (names []string, known bool)
}

// readerOf returns the function that makes an In of a record, or fails.
func readerOf[In any]() func(*record) In {
	if _, ok := any((*In)(nil)).(input); !ok {
		return codecFor[In]("the record").decodeRecord
	}
	return func(record *record) In {
		value := new(In)
		any(value).(input).read(record)
		return *value
	}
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

func (r *Raw) read(record *record)    { *r = slices.Clone(record.bytes) }
func (*Raw) fields() ([]string, bool) { return nil, false }

// Ignored is a record of which only the key and the time matter. It is neither copied nor parsed.
type Ignored struct{}

func (*Ignored) read(*record)             {}
func (*Ignored) fields() ([]string, bool) { return nil, true }

// Side is a record of an operator with two inputs. The field of the other input is nil.
type Side[L, R any] struct {
	Left  *L
	Right *R
}

func (s *Side[L, R]) read(record *record) {
	if record.isRight {
		s.Right = new(readerOf[R]()(record))
	} else {
		s.Left = new(readerOf[L]()(record))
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
