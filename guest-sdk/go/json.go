package wasmill

import (
	"encoding/json"
	"fmt"
	"reflect"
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
	if err := encoder.Encode(value); err != nil {
		fail("%s cannot be written as JSON: %w", what, err)
	}
	const newline = 1
	return append(out, encoded[:len(encoded)-newline]...)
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
func decode[T any](text []byte, what string) T {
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
	if err := unmarshal(text, target, what); err != nil {
		panic(failure{err})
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
