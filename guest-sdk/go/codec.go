package wasmill

import (
	"encoding/json"
	"reflect"
	"strings"
	"unsafe"
)

// codec turns values of type T into items and back, by a short cut or else by encoding/json. What it cannot
// convert fails the handler.
type codec[T any] struct {
	layout *layout
	// How messages refer to a value.
	what string
}

func codecFor[T any](what string) codec[T] { return codec[T]{layoutOf(reflect.TypeFor[T]()), what} }

// decode returns the zero value for no value.
func (c codec[T]) decode(it item) T {
	if number := it.number; it.kind == itemInteger && c.layout.kind == flatInteger {
		return *(*T)(unsafe.Pointer(&number))
	}
	return c.decodeBy(json.Unmarshal, it)
}

// decodeBy calls parse for what has no short cut.
func (c codec[T]) decodeBy(parse func([]byte, any) error, it item) (value T) {
	if c.layout.read(it, unsafe.Pointer(&value)) {
		return value
	}
	return decodeByLibrary[T](parse, it.appendJSON(nil), c.what)
}

func (c codec[T]) decodeRecord(record *record) (value T) {
	if record.fields != nil && c.layout.kind == flatStruct {
		if c.layout.readRow(record, unsafe.Pointer(&value)) {
			return value
		}
	} else if c.layout.kind != notFlat {
		return c.decode(jsonItem(record.json()))
	}
	return decodeByLibrary[T](json.Unmarshal, record.json(), c.what)
}

// handlerOf returns what passes a record to an operator. A flat struct is read with as few calls as can be.
func handlerOf[In any](operator Operator[In]) func(*Context, *record) error {
	read, layout := readerOf[In](), layoutOf(reflect.TypeFor[In]())
	return func(cx *Context, record *record) error {
		var value In
		if layout.kind != flatStruct || !layout.readRow(record, unsafe.Pointer(&value)) {
			value = read(record)
		}
		return operator.OnRecord(cx, value)
	}
}

// decodeArray reads a JSON array.
func (c codec[T]) decodeArray(array string) (values []T) {
	rest, ok := array, false
	for separator := "["; strings.HasPrefix(rest, separator); separator = "," {
		var value T
		if rest, ok = c.layout.parse(rest[1:], unsafe.Pointer(&value)); !ok {
			break
		}
		values = append(values, value)
	}
	if ok && rest == "]" {
		return values
	}
	return decodeByLibrary[[]T](json.Unmarshal, []byte(array), c.what)
}

func (c codec[T]) scalar(value T) item { return c.layout.scalar(unsafe.Pointer(&value)) }

func (c codec[T]) encode(value T) item {
	if c.layout.kind == flatInteger {
		return item{kind: itemInteger, number: *(*int64)(unsafe.Pointer(&value))}
	} else if it, ok := c.layout.item(unsafe.Pointer(&value)); ok {
		return it
	}
	return jsonItem(appendByLibrary(nil, value, c.what))
}

// Room in which to write an item's JSON.
var scratch []byte

// item is the short cut for a value that is to be stored or emitted. A float becomes JSON here, since the
// host would write 2 as 2.0.
func (l *layout) item(at unsafe.Pointer) (it item, ok bool) {
	if it = l.scalar(at); it.kind == itemInteger || it.kind == itemText && isPlain(it.text) {
		return it, true
	} else if l.kind == flatKey {
		it = item{kind: itemJSON, text: *(*string)(at)}
		return it, it.text != "" && isPlainKey(it.text)
	}
	if scratch, ok = l.append(scratch[:0], at, ""); ok {
		it = jsonItem(scratch)
	}
	return it, ok
}

// encode is [codec.encode] for a type that is known only at run time.
func (l *layout) encode(at unsafe.Pointer, what string) item {
	if it, ok := l.item(at); ok {
		return it
	}
	return jsonItem(appendByLibrary(nil, reflect.NewAt(l.form, at).Interface(), what))
}

// boxed is how an `any` lies in memory.
type boxed struct{ form, data unsafe.Pointer }

// The flat struct that appendJSON met last, if an `any` points to it. Most operators emit only one type.
var lastStruct struct {
	form   unsafe.Pointer
	layout *layout
}

// asLastStruct returns where value is if it has the type of lastStruct, and otherwise nil.
func asLastStruct(value any) unsafe.Pointer {
	if box := (*boxed)(unsafe.Pointer(&value)); box.form == lastStruct.form {
		return box.data
	}
	return nil
}

// appendJSON appends value as JSON, or fails. what names it in the error.
func appendJSON(out []byte, value any, what string) []byte {
	box, l := *(*boxed)(unsafe.Pointer(&value)), layoutOf(reflect.TypeOf(value))
	at := box.data
	// An `any` points to its value, unless that is nothing but a pointer.
	if l.kind == flatPointer || len(l.fields) == 1 && l.fields[0].kind == flatPointer {
		at = unsafe.Pointer(&box.data)
	} else if l.kind == flatStruct {
		lastStruct.form, lastStruct.layout = box.form, l
	}
	if flat, ok := l.append(out, at, ""); ok {
		return flat
	}
	return appendByLibrary(out, value, what)
}
