package wasmill

// Value is one value for each key. Like all state it is stored as JSON, by encoding/json.
type Value[T any] struct{ cache *cache }

// NewValue declares one value for each key. The name finds the state again in a checkpoint.
func NewValue[T any](s *Setup, name string, options ...StateOption) *Value[T] {
	return &Value[T]{newCache[T](s, name, stateValue, options)}
}

// Get returns a copy of the value, or the zero value and false if none is set or it has expired.
func (v *Value[T]) Get(cx *Context) (value T, ok bool) {
	if json, present := v.cache.get(cx); present {
		return decode[T](json, v.cache.label), true
	}
	return value, false
}

// Set stores a copy of value.
func (v *Value[T]) Set(cx *Context, value T) {
	v.cache.set(cx, encode(cx.call, value, v.cache.label), true)
}

// Update changes the value, starting from the zero value if there is none, and returns the new one.
func (v *Value[T]) Update(cx *Context, change func(*T)) T {
	value, _ := v.Get(cx)
	change(&value)
	v.Set(cx, value)
	return value
}

// Clear removes the value.
func (v *Value[T]) Clear(cx *Context) { v.cache.set(cx, nil, false) }

// Fold is an accumulator of type Acc for each key, into which inputs of type In are folded.
type Fold[Acc, In any] struct {
	value Value[Acc]
	fold  func(accumulator Acc, present bool, input In) Acc
}

// NewReducing declares one value for each key. The first input is kept as it is, and reduce folds
// in the others.
func NewReducing[T any](s *Setup, name string, reduce func(T, T) T, options ...StateOption) *Fold[T, T] {
	return &Fold[T, T]{Value[T]{newCache[T](s, name, stateReducing, options)}, func(sum T, present bool, input T) T {
		if !present {
			return input
		}
		return reduce(sum, input)
	}}
}

// NewAggregating declares one accumulator for each key, which starts as its zero value.
func NewAggregating[Acc, In any](s *Setup, name string, add func(*Acc, In), options ...StateOption) *Fold[Acc, In] {
	value := Value[Acc]{newCache[Acc](s, name, stateAggregating, options)}
	return &Fold[Acc, In]{value, func(sum Acc, _ bool, input In) Acc {
		add(&sum, input)
		return sum
	}}
}

// Add folds an input in.
func (f *Fold[Acc, In]) Add(cx *Context, input In) {
	sum, present := f.value.Get(cx)
	f.value.Set(cx, f.fold(sum, present, input))
}

// Get returns the accumulator, and whether anything was added.
func (f *Fold[Acc, In]) Get(cx *Context) (Acc, bool) { return f.value.Get(cx) }

// Clear forgets what was added.
func (f *Fold[Acc, In]) Clear(cx *Context) { f.value.Clear(cx) }
