package wasmill

import "iter"

// Map is an ordered map for each key, or one that all instances hold.
//
// Map keys that are integers sort by value, and text by its bytes. Any other type sorts by its JSON.
// A float with a whole value within an int64 is that integer's key.
// Where K is or holds an `any`, a number in it comes back as a json.Number.
type Map[K, V any] struct {
	cache  *mapCache
	keys   codec[K]
	values codec[V]
}

// NewMap declares an ordered map for each key.
func NewMap[K, V any](s *Setup, name string, options ...StateOption) *Map[K, V] {
	return mapOf[K, V](s, name, stateMap, options)
}

// NewBroadcast declares a map that every instance holds a copy of. Only OnBroadcast may write to it.
func NewBroadcast[K, V any](s *Setup, name string, options ...StateOption) *Map[K, V] {
	return mapOf[K, V](s, name, stateBroadcast, options)
}

func mapOf[K, V any](s *Setup, name string, kind uint32, options []StateOption) *Map[K, V] {
	cache := new(mapCache)
	cache.state = declare[V](s, name, kind, options)
	s.caches = append(s.caches, cache)
	keys := codecFor[K]("a key of " + cache.label)
	checkStorable[K](keys.what)
	return &Map[K, V]{cache, keys, codecFor[V](cache.label)}
}

// Get returns the value under key, or the zero value and false.
func (m *Map[K, V]) Get(cx *Context, key K) (value V, ok bool) {
	stored := m.cache.get(cx, m.keys.encodeKey(key))
	return m.values.decode(stored), stored.kind != itemMissing
}

// Set sets the value under key.
func (m *Map[K, V]) Set(cx *Context, key K, value V) {
	m.cache.set(cx, m.keys.encodeKey(key), m.values.encode(value))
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
func (m *Map[K, V]) Delete(cx *Context, key K) { m.cache.set(cx, m.keys.encodeKey(key), item{}) }

// Clear removes every entry.
func (m *Map[K, V]) Clear(cx *Context) { m.cache.clear(cx) }

// All yields the entries in order, fetched a page at a time. Entries that it has yielded may be
// changed or deleted meanwhile.
func (m *Map[K, V]) All(cx *Context) iter.Seq2[K, V] { return m.entries(cx, mapKey{}) }

// From is [Map.All] from the first key that is not below start.
func (m *Map[K, V]) From(cx *Context, start K) iter.Seq2[K, V] {
	return m.entries(cx, m.keys.encodeKey(start))
}

func (m *Map[K, V]) entries(cx *Context, first mapKey) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for key, value := range m.cache.from(cx, first) {
			if !yield(m.keys.decodeKey(key), m.values.decode(value)) {
				return
			}
		}
	}
}
