"""Statistics, diagnoses and reports. Everything here reads run folders only, and needs no torch."""
