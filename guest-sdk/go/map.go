package wasmill

import (
	"iter"

	"wasmill/internal/abi"
)

// Map is an ordered map for each key, or one that all instances hold.
//
// Map keys that are integers sort by value, and text by its bytes. Any other type sorts by its JSON.
// A float with a whole value within an int64 is that integer's key.
// Where K is or holds an `any`, a number in it comes back as a json.Number.
type Map[K, V any] struct {
	state    state
	keyLabel string
}

// NewMap declares an ordered map for each key.
func NewMap[K, V any](s *Setup, name string, options ...StateOption) *Map[K, V] {
	return mapOf[K, V](declare[V](s, name, stateMap, options))
}

// NewBroadcast declares a map that every instance holds a copy of. Only OnBroadcast may write to it.
func NewBroadcast[K, V any](s *Setup, name string, options ...StateOption) *Map[K, V] {
	return mapOf[K, V](declare[V](s, name, stateBroadcast, options))
}

func mapOf[K, V any](state state) *Map[K, V] {
	keyLabel := "a key of " + state.label
	checkStorable[K](keyLabel)
	return &Map[K, V]{state, keyLabel}
}

func (m *Map[K, V]) encodeKey(cx *Context, key K) []byte {
	cx.call.mapKey = encodeMapKey(cx.call.mapKey, key, m.keyLabel)
	return cx.call.mapKey
}

// Get returns the value under key, or the zero value and false.
func (m *Map[K, V]) Get(cx *Context, key K) (value V, ok bool) {
	m.state.beforeRead(cx)
	if json, found := abi.Host.MapGet(m.state.id, cx.index, m.encodeKey(cx, key)); found {
		return decode[V](json, m.state.label), true
	}
	return value, false
}

// Set sets the value under key.
func (m *Map[K, V]) Set(cx *Context, key K, value V) {
	m.state.write(cx, codeMapSet, m.encodeKey(cx, key), encode(cx.call, value, m.state.label))
}

// Update changes the value under key, starting from the zero value if there is none, and returns
// the new one.
func (m *Map[K, V]) Update(cx *Context, key K, change func(*V)) V {
	value, _ := m.Get(cx, key)
	change(&value)
	m.Set(cx, key, value)
	return value
}

// Delete removes the entry under key, if there is one.
func (m *Map[K, V]) Delete(cx *Context, key K) {
	m.state.write(cx, codeMapRemove, m.encodeKey(cx, key), nil)
}

// Clear removes every entry.
func (m *Map[K, V]) Clear(cx *Context) { m.state.write(cx, codeClear, nil, nil) }

// All yields the entries in order, fetched a page at a time. Entries that it has yielded may be
// changed or deleted meanwhile.
func (m *Map[K, V]) All(cx *Context) iter.Seq2[K, V] { return m.entries(cx, nil) }

// From is [Map.All] from the first key that is not below start.
func (m *Map[K, V]) From(cx *Context, start K) iter.Seq2[K, V] {
	return m.entries(cx, encodeMapKey(nil, start, m.keyLabel))
}

func (m *Map[K, V]) entries(cx *Context, first []byte) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		var key, value []byte
		// Pages grow from a small one, since many loops want only the first few entries.
		for start, limit := first, uint32(pageItems/16); ; limit = min(4*limit, pageItems) {
			m.state.beforeRead(cx)
			page := abi.Host.MapPage(m.state.id, cx.index, start, limit)
			if len(page) == 0 {
				return
			}
			for len(page) > 0 {
				key, _, page = nextItem(page)
				value, _, page = nextItem(page)
				if !yield(decodeMapKey[K](key, m.keyLabel), decode[V](value, m.state.label)) {
					return
				}
			}
			start = append(key[:len(key):len(key)], 0)
		}
	}
}
