//! Guesses subdomains: tries the word list and common SRV records under each branch that is found.

use std::collections::HashMap;

use futures_util::{StreamExt, stream};

use super::leads::{self, Leads};
use super::wildcard::LabelPattern;
use super::{DnsContext, StageContext, Task, TaskOutput};
use crate::model::{AssetKey, DomainName, GapKind, Origin, Relation, Stage};
use crate::net::dns::{DnsOutcome, RecordType};
use crate::scope::Entry;
use crate::settings::word_lists;

enum GuessResult {
    /// The name exists. The value is the first address or alias of its answer, which false hits
    /// would tend to share.
    Real(String),
    Absent,
    Unanswered,
}

/// Tries the first words and the SRV labels under `branch`, and queues the rest of the list.
pub(super) async fn branch(cx: &DnsContext, branch: &DomainName, out: &mut TaskOutput) {
    let profile = cx.wildcards.profile(LabelPattern::under(branch)).await;
    if profile.baseline == DnsOutcome::Unknown {
        return out.gap(
            Stage::Guess,
            GapKind::LookupFailed,
            branch,
            "its name servers answer no lookup, so no word was tried",
        );
    }
    if profile.unbounded {
        out.gap(
            Stage::Guess,
            GapKind::WildcardUnclear,
            branch,
            "its wildcard DNS keeps returning new answers, which may hide real hosts",
        );
    }
    let rest = (FIRST_CHUNK..cx.words.len()).step_by(CHUNK);
    out.tasks.extend(rest.map(|from| Task::Words {
        branch: branch.clone(),
        from,
    }));
    words(cx, branch, 0, out).await;

    let names: Vec<DomainName> = SRV_LABELS
        .split_whitespace()
        .filter_map(|service| branch.child(service))
        .collect();
    let answers = stream::iter(names)
        .map(|name| async move { cx.gate.bulk_lookup(&name, RecordType::SRV).await });
    let mut leads = Leads::default();
    for answer in answers
        .buffer_unordered(IN_FLIGHT)
        .collect::<Vec<_>>()
        .await
    {
        answer
            .hosts()
            .for_each(|host| leads.add_name(cx, host.clone()));
    }
    leads.queue(
        cx,
        Stage::Guess,
        "srv",
        &parent_key(cx, branch),
        Relation::RelatedTo,
        out,
    );
}

/// Tries the chunk of the word list that starts at index `from`.
pub(super) async fn words(cx: &DnsContext, branch: &DomainName, from: usize, out: &mut TaskOutput) {
    let policy = cx.gate.policy();
    let words = cx
        .words
        .iter()
        .skip(from)
        .take(if from == 0 { FIRST_CHUNK } else { CHUNK });
    let mut names: Vec<DomainName> = words
        .clone()
        .filter_map(|word| branch.child(word))
        .collect();
    for entry in policy
        .rules
        .broad_entries()
        .filter(|entry| entry.root() == Some(branch))
    {
        if let Entry::Wildcard(pattern) = entry {
            names.extend(words.clone().filter_map(|word| pattern.filled_with(word)));
        }
    }
    try_names(
        cx,
        names,
        Stage::Guess,
        &Origin::new("word_list", &parent_key(cx, branch)),
        out,
    )
    .await;
}

/// Looks up guessed names, queues those that exist, and returns them.
pub(super) async fn try_names(
    cx: &DnsContext,
    mut names: Vec<DomainName>,
    stage: Stage,
    origin: &Origin,
    out: &mut TaskOutput,
) -> Vec<DomainName> {
    let policy = cx.gate.policy();
    names.retain(|name| name.is_hostname() && policy.rules.admits(name));
    let (tried, branch) = (names.len(), names.first().and_then(DomainName::parent));
    let mut guesses = stream::iter(names)
        .map(|name| async move { (test_guess(cx, &name).await, name) })
        .buffer_unordered(IN_FLIGHT);
    let (mut hits, mut unanswered) = (Vec::new(), None);
    while let Some((guess, name)) = guesses.next().await {
        match guess {
            GuessResult::Real(answer) => hits.push((name, answer)),
            GuessResult::Unanswered => unanswered = name.parent(),
            GuessResult::Absent => {}
        }
    }
    if let Some(branch) = unanswered {
        out.gap(
            stage,
            GapKind::LookupFailed,
            branch,
            "some guessed subdomains got no DNS answer",
        );
    }
    // A high hit rate is suspicious only for a generic list. Names that a scanner found or the
    // operator listed may all be real.
    let is_generic_list = stage == Stage::Permute
        || (stage == Stage::Guess && cx.settings.word_list == word_lists::BUILT_IN);
    let is_implausible = is_generic_list
        && tried >= MIN_SAMPLE_SIZE
        && hits.len() * 100 > tried * MAX_PLAUSIBLE_HIT_RATE;
    if let Some(branch) = branch.filter(|_| is_implausible) {
        hits = outliers(hits);
        out.gap(
            stage,
            GapKind::WildcardUnclear,
            branch,
            "nearly every guessed subdomain resolved, so the results were not trusted",
        );
    }
    hits.into_iter()
        .map(|(name, _)| name)
        .filter(|name| leads::queue_name(cx, name, origin, out))
        .collect()
}

/// Returns the few hits whose answer hardly any other hit shares. If there are many such hits, the
/// server invents a new answer for each name, and none is returned.
fn outliers(mut hits: Vec<(DomainName, String)>) -> Vec<(DomainName, String)> {
    let (all, mut counts) = (hits.len(), HashMap::<String, usize>::new());
    for (_, answer) in &hits {
        *counts.entry(answer.clone()).or_default() += 1;
    }
    hits.retain(|(_, answer)| counts.get(answer).is_some_and(|count| *count <= 2));
    if hits.len() * 10 > all {
        Vec::new()
    } else {
        hits
    }
}

/// Looks up one guess, and compares the answer with the wildcard of its branch.
async fn test_guess(cx: &DnsContext, name: &DomainName) -> GuessResult {
    let mut answer = cx.gate.bulk_lookup(name, RecordType::A).await;
    if !answer.is_positive() && answer.outcome != DnsOutcome::NoData {
        return if answer.is_known() {
            GuessResult::Absent
        } else {
            GuessResult::Unanswered
        };
    }
    let Some(branch) = name.parent() else {
        return GuessResult::Absent;
    };
    let profile = cx.wildcards.profile(LabelPattern::under(&branch)).await;
    if profile.baseline == DnsOutcome::Unknown {
        return GuessResult::Unanswered;
    }
    if !answer.is_positive() {
        // If random names get a different answer, NODATA reveals a branch or an IPv6-only host.
        let wildcard_has_ipv4 =
            !profile.aliases.is_empty() || profile.addresses.iter().any(std::net::IpAddr::is_ipv4);
        if profile.baseline == DnsOutcome::NoName || wildcard_has_ipv4 {
            return GuessResult::Real(String::new());
        }
        answer = cx.gate.bulk_lookup(name, RecordType::AAAA).await;
    }
    let real = answer.is_positive()
        && !profile.explains(&answer)
        && !cx.wildcards.matches_partial_wildcard(name, &answer).await;
    let address = answer.addresses().next().map(|address| address.to_string());
    let first = answer
        .aliases
        .first()
        .map(DomainName::to_string)
        .or(address);
    if real {
        GuessResult::Real(first.unwrap_or_default())
    } else {
        GuessResult::Absent
    }
}

/// Returns the asset to which a discovery in `branch` is attributed. That is the root domain,
/// because the branch itself may not be an asset.
fn parent_key(cx: &StageContext, branch: &DomainName) -> AssetKey {
    AssetKey::name(
        cx.gate
            .policy()
            .rules
            .discovery_root(branch)
            .unwrap_or(branch),
    )
}

/// The highest believable hit rate, in percent, unless the list of guesses is short.
const MAX_PLAUSIBLE_HIT_RATE: usize = 80;
const MIN_SAMPLE_SIZE: usize = 40;
const FIRST_CHUNK: usize = 200;
const CHUNK: usize = 1000;
const IN_FLIGHT: usize = 48;

const SRV_LABELS: &str = "_sip._tcp _sip._udp _sip._tls _sips._tcp _sipfederationtls._tcp
    _sipinternaltls._tcp _h323cs._tcp _xmpp-client._tcp _xmpp-server._tcp _jabber._tcp
    _matrix._tcp _matrix-fed._tcp _stun._udp _turn._udp _turns._tcp _autodiscover._tcp
    _submission._tcp _submissions._tcp _smtp._tcp _imap._tcp _imaps._tcp _pop3._tcp _pop3s._tcp
    _caldav._tcp _caldavs._tcp _carddav._tcp _carddavs._tcp _ldap._tcp _ldaps._tcp
    _ldap._tcp.dc._msdcs _gc._tcp _kerberos._tcp _kerberos._udp _kpasswd._tcp _vlmcs._tcp
    _collab-edge._tls _cisco-uds._tcp _citrixreceiver._tcp _http._tcp _https._tcp _ftp._tcp
    _ssh._tcp _ntp._udp _mongodb._tcp _etcd-server._tcp _x-puppet._tcp _minecraft._tcp";
