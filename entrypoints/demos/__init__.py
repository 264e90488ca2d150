"""What `forebay demo` plays."""
