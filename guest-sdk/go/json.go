package wasmill

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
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

// appendByLibrary is appendJSON with no short cut.
func appendByLibrary(out []byte, value any, what string) []byte {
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

func unmarshal(text []byte, target any, what string) error {
	if err := json.Unmarshal(text, target); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// decodeByLibrary reads JSON with parse, or fails.
func decodeByLibrary[T any](parse func([]byte, any) error, text []byte, what string) (value T) {
	if err := parse(text, &value); err != nil {
		fail("%s: %w", what, err)
	}
	return value
}
