# Files mail by the verdict that arcfilter put on it, as the milter, spamc or --stdin.
# For everyone, name this script in Dovecot's sieve_before and compile it with sievec;
# for one user, put it at the top of their own script.
require ["fileinto", "mailbox"];

if header :matches "X-Arcfilter" [
    "spam;*; action=quarantine*",
    "spam;*; action=hold*",
    "spam;*; action=reject*"
] {
    fileinto :create "Quarantine";
    stop;
}

if header :matches "X-Arcfilter" "spam;*; action=*" {
    fileinto :create "Junk";
    stop;
}
