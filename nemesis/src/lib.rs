//! Hosts, links and faults for floodmark.
