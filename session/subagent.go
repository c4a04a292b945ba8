package session

// Subagent is what a job knows of a job that one of its calls has started.
type Subagent struct {
	Key    CallKey `json:"call"`
	Job    string  `json:"job"`
	Title  string  `json:"title"`
	Status Status  `json:"status"`
}
