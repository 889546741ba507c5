// A fault that scripts/scan_machine_code.py must find.
unsigned planted(unsigned secret, unsigned q) { return secret % q; }
