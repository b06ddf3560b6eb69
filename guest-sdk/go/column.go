package wasmill

import "wasmill/internal/abi"

// The marks in a column's gaps.
const (
	gapNull = 1 + iota
	gapMissing
)

func rowsOf(column *abi.Column) int { return max(len(column.Data), len(column.Ends)) }

// textAt has no branch, and is small enough to be inlined.
func textAt(column *abi.Column, row int) string {
	isLater := min(row, 1)
	return column.Text[int(column.Ends[row-isLater]+1)*isLater : column.Ends[row]]
}

func itemAt(column *abi.Column, row int) item {
	if row < len(column.Gaps) {
		switch column.Gaps[row] {
		case gapNull:
			return null
		case gapMissing:
			return item{}
		}
	}
	if column.Kind == abi.IntegerColumn {
		return item{kind: itemInteger, number: column.Data[row]}
	}
	it := item{kind: itemJSON}
	if len(column.Ends) > 0 {
		it.text = textAt(column, row)
	}
	if column.Kind == abi.TextColumn {
		it.kind = itemText
	} else if column.Kind == abi.FloatColumn {
		it.kind, it.number = itemFloat, column.Data[row]
	}
	return it
}

// table is columns whose rows are objects.
type table struct {
	// For each column, the JSON before its value: `"name":`.
	labels  []string
	columns []abi.Column
}

func labelsOf(names []string) []string {
	labels := make([]string, len(names))
	for i, name := range names {
		labels[i] = string(appendQuoted(nil, name)) + ":"
	}
	return labels
}

func (t *table) appendObject(out []byte, row int) []byte {
	out = append(out, '{')
	start := len(out)
	for i, label := range t.labels {
		if it := itemAt(&t.columns[i], row); it.kind != itemMissing {
			if len(out) > start {
				out = append(out, ',')
			}
			out = it.appendJSON(append(out, label...))
		}
	}
	return append(out, '}')
}

// columnBuilder makes a column, which has the kind of its first item until another differs, and is then JSON.
type columnBuilder struct {
	kind itemKind
	rows int
	data []int64
	text []byte
	ends []uint32
}

func (b *columnBuilder) reset() {
	*b = columnBuilder{data: b.data[:0], text: b.text[:0], ends: b.ends[:0]}
}

// add takes any value, but text must have no zero byte.
func (b *columnBuilder) add(it item) {
	if b.rows == 0 {
		b.kind = it.kind
	} else if b.kind != it.kind && b.kind != itemJSON {
		b.convertToJSON()
	}
	b.rows++
	switch b.kind {
	case itemInteger, itemFloat:
		b.data = append(b.data, it.number)
		return
	case itemText:
		b.text = append(append(b.text, it.text...), 0)
	default:
		b.text = append(it.appendJSON(b.text), ',')
	}
	b.ends = append(b.ends, uint32(len(b.text)-1))
}

// addFiller adds a row whose value does not matter.
func (b *columnBuilder) addFiller() {
	if b.rows == 0 || b.kind == itemJSON {
		b.add(null)
	} else {
		b.add(item{kind: b.kind})
	}
}

func (b *columnBuilder) convertToJSON() {
	old := b.column()
	*b = columnBuilder{kind: itemJSON}
	for row := range rowsOf(&old) {
		b.add(jsonItem(itemAt(&old, row).appendJSON(nil)))
	}
}

// column returns what has been added. It lasts until the next reset.
func (b *columnBuilder) column() abi.Column {
	kinds := [...]uint8{itemJSON: abi.JSONColumn, itemText: abi.TextColumn, itemFloat: abi.FloatColumn}
	const lastSeparator = 1
	return abi.Column{Kind: kinds[b.kind], Data: b.data, Ends: b.ends, Text: string(b.text[:max(len(b.text)-lastSeparator, 0)])}
}
