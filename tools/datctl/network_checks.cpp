// The doctor's checks of keys, ports and multipath.
