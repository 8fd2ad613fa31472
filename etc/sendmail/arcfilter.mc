dnl # For /etc/mail/sendmail.mc, above the MAILER lines and below any DKIM or DMARC filter.
dnl # Then run sendmailconfig. In arcfilter.toml:
dnl #
dnl #   [serve]
dnl #   milter = "unix:/run/arcfilter/milter.sock"
dnl #   socket_mode = "0660"
dnl #
dnl # With no F= flag, mail is delivered unfiltered while arcfilter is down.
INPUT_MAIL_FILTER(`arcfilter', `S=unix:/run/arcfilter/milter.sock, T=C:10s;S:30s;R:30s;E:1m')dnl
