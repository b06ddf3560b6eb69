package wasmill

// Aggregate is an incremental aggregate: the window keeps an accumulator, never the records. The zero
// value of Acc stands for no records, and In is as in [Operator].
type Aggregate[Acc, In any] interface {
	// Add adds a record.
	Add(accumulator *Acc, record In) error
	// Merge adds the accumulator of a later part of the window.
	Merge(accumulator *Acc, later Acc) error
	// Result returns a struct or a map, whose fields join the key and the window's bounds in the result.
	Result(accumulator Acc) (any, error)
}

// AsAggregate makes code of an aggregate. open reads the config.
func AsAggregate[Acc, In any, A Aggregate[Acc, In]](open func(*Setup) (A, error)) Code {
	return Code{func(s *Setup) error {
		checkStorable[Acc](theAccumulator)
		aggregate, err := open(s)
		s.role, s.aggregate = roleAggregate, typedAggregate[Acc, In]{aggregate, readerOf[In](), codecFor[Acc](theAccumulator)}
		return err
	}}
}

// anyAggregate works on accumulators that are JSON, and returns values that are yet to be encoded.
type anyAggregate interface {
	create() (any, error)
	add(accumulator []byte, records [][]byte) (any, error)
	merge(first, second []byte) (any, error)
	result(accumulator []byte) (any, error)
}

type typedAggregate[Acc, In any] struct {
	code  Aggregate[Acc, In]
	read  func(*record) In
	codec codec[Acc]
}

const theAccumulator = "the accumulator"

func (typedAggregate[Acc, In]) create() (any, error) { return new(Acc), nil }

func (a typedAggregate[Acc, In]) add(accumulator []byte, records [][]byte) (any, error) {
	sum := a.codec.decode(jsonItem(accumulator))
	var next record
	for _, next.bytes = range records {
		if err := a.code.Add(&sum, a.read(&next)); err != nil {
			return nil, err
		}
	}
	return &sum, nil
}

func (a typedAggregate[Acc, In]) merge(first, second []byte) (any, error) {
	sum := a.codec.decode(jsonItem(first))
	return &sum, a.code.Merge(&sum, a.codec.decode(jsonItem(second)))
}

func (a typedAggregate[Acc, In]) result(accumulator []byte) (any, error) {
	return a.code.Result(a.codec.decode(jsonItem(accumulator)))
}

func (g *guest) answer(what string, work func() (any, error)) (json []byte, err error) {
	defer g.finish(&err)
	value, err := work()
	if err != nil {
		return nil, err
	}
	return appendJSON(nil, value, what), nil
}

func (g *guest) Create() ([]byte, error) { return g.answer(theAccumulator, g.setup.aggregate.create) }

func (g *guest) Add(accumulator []byte, records [][]byte) ([]byte, error) {
	return g.answer(theAccumulator, func() (any, error) { return g.setup.aggregate.add(accumulator, records) })
}

func (g *guest) Merge(first, second []byte) ([]byte, error) {
	return g.answer(theAccumulator, func() (any, error) { return g.setup.aggregate.merge(first, second) })
}

func (g *guest) Result(accumulator []byte) ([]byte, error) {
	return g.answer(theResult, func() (any, error) { return g.setup.aggregate.result(accumulator) })
}
