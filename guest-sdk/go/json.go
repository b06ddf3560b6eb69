package wasmill

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
)

// lastWrite keeps what an encoder wrote last, which is one whole value.
type lastWrite []byte

func (w *lastWrite) Write(value []byte) (int, error) {
	*w = append((*w)[:0], value...)
	return len(value), nil
}

var (
	encoded lastWrite
	encoder = func() *json.Encoder {
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		return encoder
	}()
)

// appendJSON appends value as JSON, or fails. what names it in the error.
func appendJSON[T any](out []byte, value T, what string) []byte {
	// Counts are the commonest state, and reflection costs many times as much.
	switch number := any(value).(type) {
	case int:
		return strconv.AppendInt(out, int64(number), 10)
	case int64:
		return strconv.AppendInt(out, number, 10)
	}
	if flat, ok := appendFlat(out, reflect.ValueOf(value)); ok {
		return flat
	}
	if err := encoder.Encode(addressable(value)); err != nil {
		fail("%s cannot be written as JSON: %w", what, err)
	}
	const newline = 1
	return append(out, encoded[:len(encoded)-newline]...)
}

// addressable returns a pointer to a copy of value. Without one encoding/json passes over a MarshalJSON
// that has a pointer receiver, and so writes a big.Int as {}.
func addressable(value any) any {
	form := reflect.TypeOf(value)
	if form == nil || form.Kind() == reflect.Pointer {
		return value
	}
	pointer := reflect.New(form)
	pointer.Elem().Set(reflect.ValueOf(value))
	return pointer.Interface()
}

// checkStorable fails if T is a struct that encoding/json would store nothing of, or a collection of those.
func checkStorable[T any](what string) {
	seen := map[reflect.Type]bool{}
	for form := reflect.TypeFor[T](); !seen[form] && !hasOwnEncoding(form); {
		seen[form] = true
		switch form.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			form = form.Elem()
		case reflect.Struct:
			fields := reflect.VisibleFields(form)
			if len(fields) > 0 && !slices.ContainsFunc(fields, reflect.StructField.IsExported) {
				fail("%s cannot be stored: %v has no exported field, so its JSON is always {}", what, form)
			}
		}
	}
}

// encode returns value as JSON, in a buffer that the next use of it overwrites.
func encode[T any](c *call, value T, what string) []byte {
	c.value = appendJSON(c.value[:0], value, what)
	return c.value
}

func unmarshal(text []byte, target any, what string) error {
	if err := json.Unmarshal(text, target); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// decode reads JSON, or fails. what names it in the error.
func decode[T any](text []byte, what string) T { return decodeBy[T](json.Unmarshal, text, what) }

// decodeBy calls parse for what has no short cut.
func decodeBy[T any](parse func([]byte, any) error, text []byte, what string) T {
	var value T
	switch target := any(&value).(type) {
	case *int:
		if number, ok := smallCount(text); ok {
			*target = int(number)
			return value
		}
	case *int64:
		if number, ok := smallCount(text); ok {
			*target = number
			return value
		}
	}
	// This one escapes to the heap, and the one above does not.
	target := new(T)
	if readFlat(text, reflect.ValueOf(target).Elem()) {
		return *target
	}
	*target = value
	if err := parse(text, target); err != nil {
		fail("%s: %w", what, err)
	}
	return *target
}

// smallCount reads a JSON integer that has no sign and is too short to overflow.
func smallCount(text []byte) (number int64, ok bool) {
	for _, digit := range text {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		number = number*10 + int64(digit-'0')
	}
	return number, len(text) == 1 || len(text) > 1 && len(text) <= 18 && text[0] != '0'
}
