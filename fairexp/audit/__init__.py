"""The audit: proxies, disparate impact and equalised leniency, on one page. See docs/audit.md."""
