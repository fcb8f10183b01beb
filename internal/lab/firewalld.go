package lab

// StartFirewalld starts firewalld with the config that the host has, and waits until it runs.
func (h *Host) StartFirewalld() { h.t.Helper(); h.control("start", "firewalld") }
