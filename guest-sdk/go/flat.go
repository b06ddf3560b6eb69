package wasmill

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"wasmill/internal/abi"
)

// In Wasm, encoding/json and reflection would take most of an operator's time. These are short cuts for
// flat types, in columns or in compact JSON with no escapes. They give up on all else, errors included, and
// so never have a result of their own.
//
// Each takes the address of a value of the layout's type. Those that read need it to be zero, and may have
// set a part of it when they give up.

// read reads an item.
func (l *layout) read(it item, at unsafe.Pointer) bool {
	switch {
	case it.kind == itemText && l.kind == flatText:
		*(*string)(at) = it.text
	case it.kind == itemInteger && l.kind == flatInteger:
		*(*int64)(at) = it.number
	case it.kind == itemMissing:
	case it.kind == itemInteger && l.kind == flatFloat:
		*(*float64)(at) = float64(it.number)
	case it.kind == itemFloat && l.kind == flatFloat:
		*(*float64)(at) = it.float()
	case it.kind == itemJSON:
		rest, ok := l.parse(it.text, at)
		return ok && rest == ""
	default:
		return l.kind == flatPointer && l.target.read(it, l.allocate(at))
	}
	return true
}

// allocate points a pointer at a new value.
func (l *layout) allocate(at unsafe.Pointer) unsafe.Pointer {
	target := reflect.New(l.target.form).UnsafePointer()
	*(*unsafe.Pointer)(at) = target
	return target
}

// readRow reads a struct from a column for each of its fields.
func (l *layout) readRow(record *record, at unsafe.Pointer) bool {
	columns, places, row := record.fields.columns, record.fields.places, record.row
	// With two inputs the left one's names come first.
	if record.isRight {
		places = places[len(places)-len(l.fields):]
	}
	for i := range l.fields {
		field, column := &l.fields[i], &columns[places[i]]
		// A gap holds empty text or 0 already.
		if to := unsafe.Add(at, field.offset); field.kind == flatText && column.Kind == abi.TextColumn {
			*(*string)(to) = textAt(column, row)
		} else if field.kind == flatInteger && column.Kind == abi.IntegerColumn {
			*(*int64)(to) = column.Data[row]
		} else if !field.read(itemAt(column, row), to) {
			return false
		}
	}
	return true
}

// parse reads the value at the start of json.
func (l *layout) parse(json string, at unsafe.Pointer) (rest string, ok bool) {
	if rest, ok = strings.CutPrefix(json, "null"); ok {
		return rest, l.kind != notFlat
	}
	switch l.kind {
	case flatText:
		*(*string)(at), rest, ok = cutText(json)
	case flatInteger:
		*(*int64)(at), rest, ok = cutInteger(json)
	case flatFloat:
		*(*float64)(at), rest, ok = cutFloat(json)
	case flatBool:
		*(*bool)(at) = strings.HasPrefix(json, "true")
		return strings.CutPrefix(json, strconv.FormatBool(*(*bool)(at)))
	case flatPointer:
		return l.target.parse(json, l.allocate(at))
	case flatStruct:
		return l.parseObject(json, at)
	}
	return rest, ok
}

func (l *layout) parseObject(json string, at unsafe.Pointer) (rest string, ok bool) {
	// What null means for a name that comes twice depends on the field, so each may come only once.
	var seen uint64
	for separator := byte('{'); len(json) > 0 && json[0] == separator; separator = ',' {
		i := slices.IndexFunc(l.fields, func(field flatField) bool { return strings.HasPrefix(json[1:], field.label[1:]) })
		if i < 0 || i >= 64 || seen&(1<<i) != 0 {
			return "", false
		}
		seen |= 1 << i
		field := &l.fields[i]
		if json, ok = field.parse(json[len(field.label):], unsafe.Add(at, field.offset)); !ok {
			return "", false
		}
	}
	rest, isClosed := strings.CutPrefix(json, "}")
	return rest, ok && isClosed
}

// scalar returns a number or text as it is, even if it has no JSON. For all else it returns no value.
func (l *layout) scalar(at unsafe.Pointer) item {
	switch l.kind {
	case flatInteger:
		return item{kind: itemInteger, number: *(*int64)(at)}
	case flatText:
		return item{kind: itemText, text: *(*string)(at)}
	case flatFloat:
		return item{kind: itemFloat, number: int64(math.Float64bits(*(*float64)(at)))}
	case flatPointer:
		if target := *(*unsafe.Pointer)(at); target != nil {
			return l.target.scalar(target)
		}
	}
	return item{}
}

// append appends JSON. sound is empty or a key from the host, which needs no check.
func (l *layout) append(out []byte, at unsafe.Pointer, sound Key) ([]byte, bool) {
	switch l.kind {
	case flatText:
		text := *(*string)(at)
		return append(append(append(out, '"'), text...), '"'), isPlain(text)
	case flatKey:
		key := *(*Key)(at)
		return append(out, key...), key != "" && (key == sound || isPlainKey(string(key)))
	case flatInteger:
		return appendInteger(out, *(*int64)(at)), true
	case flatFloat:
		return appendFloat(out, *(*float64)(at))
	case flatBool:
		return strconv.AppendBool(out, *(*bool)(at)), true
	case flatPointer:
		if target := *(*unsafe.Pointer)(at); target != nil {
			return l.target.append(out, target, sound)
		}
		return append(out, "null"...), true
	case flatStruct:
		return l.appendObject(out, at, sound)
	}
	return out, false
}

// appendObject copies short labels and texts in words, which is much quicker than append.
func (l *layout) appendObject(out []byte, at unsafe.Pointer, sound Key) (_ []byte, ok bool) {
	const mostShortText, quotes = 32, 2
	for i := range l.fields {
		field := &l.fields[i]
		if needed := len(field.label) + mostShortText + quotes; cap(out)-len(out) < needed {
			out = slices.Grow(out, needed)
		}
		end := unsafe.Add(unsafe.Pointer(unsafe.SliceData(out)), len(out))
		if *(*[16]byte)(end) = field.padded; len(field.label) > len(field.padded) {
			copy(out[len(out):cap(out)], field.label)
		}
		out, end = out[:len(out)+len(field.label)], unsafe.Add(end, len(field.label))
		value := unsafe.Add(at, field.offset)
		if field.kind == flatInteger {
			out = appendInteger(out, *(*int64)(value))
			continue
		}
		if field.kind == flatText || field.kind == flatKey {
			if text := *(*string)(value); 8 <= len(text) && len(text) <= mostShortText {
				if field.kind == flatKey && isSame(text, string(sound)) {
					copyWords(end, text)
					out = out[:len(out)+len(text)]
					continue
				}
				if field.kind == flatText && copyWords(unsafe.Add(end, 1), text) == 0 {
					*(*byte)(end), *(*byte)(unsafe.Add(end, 1+len(text))) = '"', '"'
					out = out[:len(out)+len(text)+quotes]
					continue
				}
			}
		}
		if out, ok = field.append(out, value, sound); !ok {
			return out, false
		}
	}
	return append(out, '}'), true
}

// copyWords copies 8 to 32 bytes as four words that may overlap, and returns their specials.
func copyWords(to unsafe.Pointer, text string) uint64 {
	last := len(text) - 8
	second, third := min(8, last), min(16, last)
	a, b, c, d := wordAt(text, 0), wordAt(text, second), wordAt(text, third), wordAt(text, last)
	*(*uint64)(to), *(*uint64)(unsafe.Add(to, second)) = a, b
	*(*uint64)(unsafe.Add(to, third)), *(*uint64)(unsafe.Add(to, last)) = c, d
	return specials(a) | specials(b) | specials(c) | specials(d)
}

// isSame says whether two texts are one in memory.
func isSame(a, b string) bool {
	return unsafe.StringData(a) == unsafe.StringData(b) && len(a) == len(b)
}

func isPlainKey(key string) bool {
	return len(key) >= 2 && key[0] == '"' && key[len(key)-1] == '"' && isPlain(key[1:len(key)-1]) || numberEnd(key) == len(key)
}
