//! Maps the product names in service banners to the NVD's CPE names.

/// Returns the CPE of a product as `inspect::banner` names it. Case is ignored.
pub fn cpe_of(product: &str) -> Option<String> {
    let (_, key) = PRODUCTS
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(product.trim()))?;
    Some(format!("cpe:2.3:a:{key}:*:*:*:*:*:*:*:*"))
}

/// Returns every `vendor:product` under which the NVD files this product, including `key` itself.
pub(super) fn aliases(key: &str) -> Vec<&str> {
    ALIASES
        .iter()
        .find(|group| group.contains(&key))
        .map_or_else(|| vec![key], |group| group.to_vec())
}

const PRODUCTS: &[(&str, &str)] = &[
    ("aiohttp", "aiohttp:aiohttp"),
    ("Apache HTTP Server", "apache:http_server"),
    ("ATS", "apache:traffic_server"),
    ("BIND", "isc:bind"),
    ("Boa", "boa:boa"),
    ("Caddy", "caddyserver:caddy"),
    ("CherryPy", "cherrypy:cherrypy"),
    ("CouchDB", "apache:couchdb"),
    ("Cyrus", "cyrus:imap"),
    ("dnsmasq", "thekelleys:dnsmasq"),
    ("Dovecot", "dovecot:dovecot"),
    ("Dropbear", "dropbear_ssh_project:dropbear_ssh"),
    ("envoy", "envoyproxy:envoy"),
    ("Exim", "exim:exim"),
    ("FileZilla Server", "filezilla-project:filezilla_server"),
    ("gunicorn", "gunicorn:gunicorn"),
    ("Jetty", "eclipse:jetty"),
    ("libssh", "libssh:libssh"),
    ("lighttpd", "lighttpd:lighttpd"),
    ("MariaDB", "mariadb:mariadb"),
    ("Memcached", "memcached:memcached"),
    ("Microsoft Exchange", "microsoft:exchange_server"),
    ("Microsoft IIS", "microsoft:internet_information_services"),
    ("mini_httpd", "acme:mini_httpd"),
    ("MiniServ", "webmin:webmin"),
    ("MongoDB", "mongodb:mongodb"),
    ("MySQL", "oracle:mysql"),
    ("NATS", "linuxfoundation:nats-server"),
    ("nginx", "f5:nginx"),
    ("openresty", "openresty:openresty"),
    ("OpenSMTPD", "openbsd:opensmtpd"),
    ("OpenSSH", "openbsd:openssh"),
    ("Postfix", "postfix:postfix"),
    ("PostgreSQL", "postgresql:postgresql"),
    ("ProFTPD", "proftpd:proftpd"),
    ("Pure-FTPd", "pureftpd:pure-ftpd"),
    ("RabbitMQ", "vmware:rabbitmq"),
    ("Redis", "redis:redis"),
    ("rsync", "samba:rsync"),
    ("Sendmail", "sendmail:sendmail"),
    ("Serv-U", "solarwinds:serv-u"),
    ("squid", "squid-cache:squid"),
    ("thttpd", "acme:thttpd"),
    ("TornadoServer", "tornadoweb:tornado"),
    ("TwistedWeb", "twisted:twisted"),
    ("unbound", "nlnetlabs:unbound"),
    ("Valkey", "lfprojects:valkey"),
    ("vsftpd", "vsftpd_project:vsftpd"),
    ("WEBrick", "ruby-lang:webrick"),
    ("Werkzeug", "palletsprojects:werkzeug"),
    ("Zimbra", "synacor:zimbra_collaboration_suite"),
    ("ZooKeeper", "apache:zookeeper"),
];

/// Groups of keys for products that changed their vendor or their name.
const ALIASES: &[&[&str]] = &[
    &[
        "f5:nginx",
        "f5:nginx_open_source",
        "nginx:nginx",
        "igor_sysoev:nginx",
    ],
    &[
        "dropbear_ssh_project:dropbear_ssh",
        "matt_johnston:dropbear_ssh_server",
    ],
    &["eclipse:jetty", "mortbay:jetty"],
    &["exim:exim", "university_of_cambridge:exim"],
    &["linuxfoundation:nats-server", "nats:nats_server"],
    &[
        "microsoft:internet_information_services",
        "microsoft:internet_information_server",
    ],
    &["openbsd:opensmtpd", "opensmtpd:opensmtpd"],
    &["oracle:mysql", "oracle:mysql_server", "mysql:mysql"],
    &["proftpd:proftpd", "proftpd_project:proftpd"],
    &["redis:redis", "redislabs:redis"],
    &["sendmail:sendmail", "proofpoint:sendmail"],
    &["twisted:twisted", "twistedmatrix:twisted"],
    &[
        "vmware:rabbitmq",
        "pivotal_software:rabbitmq",
        "broadcom:rabbitmq_server",
    ],
    &["vsftpd_project:vsftpd", "beasts:vsftpd"],
];
