package wasmill

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// layout says how a Go type lies in memory, if it is flat: a scalar, a struct of tagged scalars, or a
// pointer to either. A field may be a pointer to a scalar.
type layout struct {
	form reflect.Type
	kind layoutKind
	// What a pointer points to.
	target *layout
	fields []flatField
}

type layoutKind uint8

const (
	notFlat layoutKind = iota
	flatText
	flatKey
	flatInteger
	flatFloat
	flatBool
	flatPointer
	flatStruct
)

type flatField struct {
	*layout
	// The JSON before its value: `{"name":` for the first field, and `,"name":` for the others.
	label string
	// The label's first bytes.
	padded [16]byte
	offset uintptr
}

var layouts = map[reflect.Type]*layout{}

func layoutOf(form reflect.Type) *layout {
	found := layouts[form]
	if found == nil {
		// A type that contains itself finds this, and so is not flat.
		found = &layout{form: form}
		layouts[form] = found
		found.kind = found.classify()
	}
	return found
}

func hasOwnEncoding(form reflect.Type) bool {
	switch reflect.New(form).Interface().(type) {
	case json.Marshaler, json.Unmarshaler, encoding.TextMarshaler, encoding.TextUnmarshaler, *json.Number:
		return true
	}
	return false
}

func (l *layout) classify() layoutKind {
	if l.form == reflect.TypeFor[Key]() {
		return flatKey
	} else if l.form == nil || hasOwnEncoding(l.form) {
		return notFlat
	}
	switch l.form.Kind() {
	case reflect.String:
		return flatText
	case reflect.Int, reflect.Int64:
		if l.form.Bits() == 64 {
			return flatInteger
		}
	case reflect.Float64:
		return flatFloat
	case reflect.Bool:
		return flatBool
	case reflect.Pointer:
		if l.target = layoutOf(l.form.Elem()); l.target.kind != notFlat && l.target.kind != flatPointer {
			return flatPointer
		}
	case reflect.Struct:
		if l.fields = flatFieldsOf(l.form); l.fields != nil {
			return flatStruct
		}
	}
	return notFlat
}

func flatFieldsOf(form reflect.Type) (fields []flatField) {
	const nameLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	separator := "{"
	for field := range form.Fields() {
		name := field.Tag.Get("json")
		flat := flatField{layout: layoutOf(field.Type), label: separator + `"` + name + `":`, offset: field.Offset}
		copy(flat.padded[:], flat.label)
		isRepeated := slices.ContainsFunc(fields, func(other flatField) bool { return other.label[1:] == flat.label[1:] })
		isNested := flat.kind == flatStruct || flat.kind == flatPointer && flat.target.kind == flatStruct
		if !field.IsExported() || name == "" || strings.Trim(name, nameLetters) != "" || isRepeated ||
			flat.kind == notFlat || isNested {
			return nil
		}
		fields, separator = append(fields, flat), ","
	}
	return fields
}

// member is a field of a struct that stands for a column.
type member struct {
	name  string
	index int
	form  reflect.Type
}

// membersOf returns the fields of a struct that encoding/json would write, or fails. what names the struct.
func membersOf(form reflect.Type, what string) (members []member) {
	if form == nil || form.Kind() != reflect.Struct {
		fail("%s must be a struct with a field for each column, not %v", what, form)
	}
	for field := range form.Fields() {
		tag := field.Tag.Get("json")
		if tag == "-" || !field.IsExported() && !field.Anonymous {
			continue
		}
		if tag == "" || strings.Contains(tag, ",") || !field.IsExported() {
			fail("the field %s of %s must have a `json` tag with its column's name and no options", field.Name, what)
		}
		members = append(members, member{tag, field.Index[0], field.Type})
	}
	return members
}
