package py

import "refit/internal/budget"

// The limits of one render, all far above what real templates need.
const (
	MaxBytes = 16 << 20  // in one string, or the output
	MaxItems = 1_000_000 // in one list or range
	MaxSteps = 5_000_000 // loop rounds, items visited and text handled
	MaxDepth = 2000      // of values, expressions and calls inside one another

	bytesPerStep  = 64
	stepsPerBatch = 10_000
)

// Meter bounds the time and memory of one render. Operations whose cost grows
// with their operands are its methods. The zero value is ready to use.
type Meter struct {
	// Budget, which many renders share, is paid in batches.
	Budget *budget.Budget
	// PrintsSource makes Str give the Source of a value that has one.
	PrintsSource bool

	steps, paid, depth int
}

// Spend counts n steps of work.
func (m *Meter) Spend(n int) {
	m.steps += n
	if m.steps > MaxSteps {
		panic(Errorf("the template takes more than %d steps; look for a runaway loop", MaxSteps))
	}
	if m.steps-m.paid > stepsPerBatch {
		m.Pay(budget.TemplateStep, m.unpaid())
	}
}

// Pay spends from the Budget alone.
func (m *Meter) Pay(work budget.Work, n int) {
	if err := m.Budget.Spend(work, n); err != nil {
		panic(Errorf("%w", err))
	}
}

// Try is the package's Try for a whole piece of work, which it pays for even if that fails.
func (m *Meter) Try(f func()) *Error {
	err := Try(func() {
		m.Pay(budget.TemplateStep, 1)
		f()
	})
	_ = m.Budget.Spend(budget.TemplateStep, m.unpaid()) // the work is done, so this stops only the next
	return err
}

// unpaid leaves out steps that were asked for at once and refused.
func (m *Meter) unpaid() int {
	n := min(m.steps-m.paid, MaxSteps)
	m.paid = m.steps
	return n
}

// Suggest is the package's Suggest, paid from the Budget. It never raises, as it serves to word an error.
func (m *Meter) Suggest(name string, candidates []string) string {
	const stepsPerName = 4
	if m.Budget.Spend(budget.TemplateStep, stepsPerName*len(candidates)) != nil {
		return ""
	}
	return Suggest(name, candidates)
}

// SpendBytes counts the work of reading or writing n bytes.
func (m *Meter) SpendBytes(n int) { m.Spend(n / bytesPerStep) }

// Weigh counts the work of one pass over v, and checks its size.
func (m *Meter) Weigh(v Value) Value {
	switch v := v.(type) {
	case string:
		CheckBytes(len(v))
		m.SpendBytes(len(v))
	case Markup:
		m.Weigh(string(v))
	case *List:
		CheckItems(len(v.items))
		m.Spend(len(v.items) / 4)
	case *Dict:
		m.Spend(v.Len())
	}
	return v
}

// Enter notes one more level of nesting; Leave undoes it.
func (m *Meter) Enter() {
	m.depth++
	if m.depth > MaxDepth {
		panic(Errorf("nested more than %d levels deep; look for something that contains or calls itself", MaxDepth))
	}
}

// Leave ends the level that Enter began.
func (m *Meter) Leave() { m.depth-- }

// Visit is Enter for a container of n items that is about to be walked.
func (m *Meter) Visit(n int) {
	m.Enter()
	m.Spend(n + 1)
}

// CheckBytes refuses a string of n bytes if that is too long.
func CheckBytes(n int) {
	if n > MaxBytes {
		panic(Errorf("the text grows beyond %d MiB", MaxBytes>>20))
	}
}

// CheckItems refuses a list of n items if that is too long.
func CheckItems(n int) {
	if n > MaxItems {
		panic(Errorf("the list grows beyond %d items", MaxItems))
	}
}

// Buffer builds a string no longer than MaxBytes.
type Buffer struct{ bytes []byte }

// Add appends the parts.
func (b *Buffer) Add(parts ...string) {
	for _, part := range parts {
		CheckBytes(len(b.bytes) + len(part))
		b.bytes = append(b.bytes, part...)
	}
}

// Len returns the number of bytes so far.
func (b *Buffer) Len() int { return len(b.bytes) }

func (b *Buffer) String() string { return string(b.bytes) }
