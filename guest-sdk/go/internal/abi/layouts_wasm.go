package abi

// The WIT's records as they lie in memory. To lift one reads it, and to lower one pins what it points to.

type column struct {
	kind                   uint8
	gaps, data, text, ends span
}

// lift copies the text, so that its parts can be the user's strings.
func (c *column) lift() Column {
	return Column{c.kind, c.gaps.bytes(), viewAs[int64](c.data), string(c.text.bytes()), viewAs[uint32](c.ends)}
}

func liftColumns(list span) []Column {
	columns := make([]Column, list.length)
	for i, it := range itemsOf[column](list) {
		columns[i] = it.lift()
	}
	return columns
}

func lowerColumn(c Column) column {
	return column{c.Kind, pin(c.Gaps), pinAsBytes(c.Data), pinText(c.Text), pinAsBytes(c.Ends)}
}

type commands struct{ buffer, heads, columns, names span }

func lowerCommands(c Commands) commands {
	return commands{pin(c.Buffer), pinAsBytes(c.Heads), pinEach(c.Columns, lowerColumn), pinEach(c.Names, pinText)}
}

type page struct {
	groups       span
	keys, values column
	hasNext      uint32
	next         span
}

func (p *page) lift() Page {
	lifted := Page{Groups: viewAs[Group](p.groups), Keys: p.keys.lift(), Values: p.values.lift()}
	if isSome(p.hasNext) {
		lifted.Next = string(p.next.bytes())
	}
	return lifted
}

type entry struct {
	keyed      uint32
	key, value span
}

func lowerEntry(e Entry) entry {
	if e.Keyed {
		return entry{1, pinText(e.Key), pin(e.Value)}
	}
	return entry{value: pin(e.Value)}
}

type signature struct {
	name                span
	kind                uint8
	parameters, results span
}

func lowerSignature(s Signature) signature {
	return signature{pinText(valid(s.Name)), s.Kind, pinEach(s.Parameters, lowerField), pinEach(s.Results, lowerField)}
}

type field struct {
	name       span
	valueType  uint8
	isNullable bool
}

func lowerField(f Field) field { return field{pinText(valid(f.Name)), f.ValueType, f.IsNullable} }

type failure struct {
	row     uint32
	message span
}

func lowerFailure(f Failure) failure { return failure{f.Row, pinText(valid(f.Message))} }
