//! The steps that concern a group's members and their sessions.

use std::collections::BTreeMap;

use bailee_proto::{
    EndSession, Ending, Heartbeat, MemberKey, OpenSession, PartitionSet, Refusal, Session, SessionOpened,
};
use goldenscript::Context;

use super::{GROUP, GroupStory};
use crate::commands::heartbeat;
use crate::stories::Output;
use crate::stories::text::{lines, list, or_refused, span};

impl GroupStory {
    /// The keys are `group`, `member`, `epoch` and `rack`. The tag `[lost]` loses the answer.
    pub(super) fn heartbeat(
        &mut self,
        context: &Context,
        epoch: Option<i32>,
        topics: &[String],
        keys: &BTreeMap<String, String>,
    ) -> Output {
        let member = keys.get("member").cloned().unwrap_or_else(|| member_id(context));
        let epoch = keys.get("epoch").map(|epoch| epoch.parse()).transpose()?.or(epoch);
        let epoch = epoch.unwrap_or_else(|| self.member_epochs[&member]);
        let topics = (!topics.is_empty()).then(|| topics.to_vec());
        let group = keys.get("group").map_or(GROUP, String::as_str);
        let beat = Heartbeat { rack: keys.get("rack").cloned(), ..heartbeat(group, &member, epoch, topics) };

        let steady = self.replica.machine().steady_heartbeat(&beat);
        let result = steady.clone().map_or_else(|| self.replica.call(beat), Ok);
        Ok(or_refused(result, |standing| {
            if !context.tags.contains("lost") {
                self.member_epochs.insert(member, standing.epoch);
            }
            let news = match standing.assignment {
                Some(it) => {
                    format!(", assigned {}, {}", self.assignment(&it), self.note_change(standing.posted))
                }
                None if steady.is_some() => ", not logged".into(),
                None => String::new(),
            };
            format!("epoch={}{news}", standing.epoch)
        }))
    }

    pub(super) fn describe(&self) -> String {
        let machine = self.replica.machine();
        or_refused(machine.group(GROUP), |(id, group)| {
            let members = machine.members(id).map(|(key, member)| {
                let rack = member.rack.as_ref().map_or(String::new(), |rack| format!(" rack={rack}"));
                let (topics, assigned) =
                    (list(&member.subscription.topics), self.assignment(&member.assignment));
                format!(
                    "  {} epoch={}{rack}, subscribes to {topics}, has {assigned}",
                    key.member, member.epoch
                )
            });
            let epochs = format!("group_epoch={} assignment_epoch={}", group.epoch, group.assignment_epoch);
            lines([epochs].into_iter().chain(members))
        })
    }

    pub(super) fn open_session(&mut self, context: &Context) -> String {
        let every_topic = self.replica.machine().topics().map(|(id, _)| id.partition(0)).collect();
        let partitions = (!context.tags.contains("must_exist")).then_some(every_topic);
        let restart = context.tags.contains("restart");
        let open = OpenSession { group: GROUP.into(), member: member_id(context), partitions, restart };
        or_refused(self.replica.call(open), |SessionOpened { session, partitions }| {
            let Session { holder, token, restarted, .. } = session;
            format!(
                "holder={} token={token} restarted={restarted}, on {}",
                holder.id,
                self.assignment(&partitions)
            )
        })
    }

    pub(super) fn end_session(&mut self, context: &Context, ending: &str, token: Option<u64>) -> Output {
        let member = self.member_key(context)?;
        let token = token.unwrap_or(self.replica.machine().session(&member).unwrap_or_default().token);
        let ending = Ending::from_str_name(&ending.to_uppercase()).ok_or("no such ending")?.into();
        let result = self.replica.call(EndSession { member, token, ending });
        Ok(or_refused(result, |posted| format!("ended, {}", self.note_change(posted))))
    }

    pub(super) fn member_key(&self, context: &Context) -> Result<MemberKey, Refusal> {
        Ok(MemberKey { group: self.replica.machine().group(GROUP)?.0, member: member_id(context) })
    }

    fn assignment(&self, assignment: &PartitionSet) -> String {
        let runs = assignment.runs.iter();
        list(runs.map(|it| format!("{}[{}]", self.label(it.topic), span(it.first.into()..it.end.into()))))
    }
}

fn member_id(context: &Context) -> String {
    context.prefix.clone().expect("this step needs a member as its prefix")
}
