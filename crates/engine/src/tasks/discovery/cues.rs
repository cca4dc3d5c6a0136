//! Finds the cues in an English sentence's wording that suggest whether it reports a finding, in any field.

/// Each field is true if the sentence has that cue.
pub struct Cues {
    pub asks: bool,
    pub plans: bool,
    pub doubts: bool,
    /// The sentence says that something was found, or that one thing affects another.
    pub reports: bool,
    pub measures: bool,
    /// The sentence says where a thing is, or on which day something happens.
    pub arranges: bool,
    /// The sentence is about the people who are talking.
    pub is_personal: bool,
    pub is_brief: bool,
}

const QUESTION_STARTS: &str = "what,why,how,which,who,where,does,do,did,is,are,was,were,can,could,would,\
    should,will,has,have";
const ORDERS: &str = "please,let,lets,try,check,run,rerun,send,make,remember,remind,add,schedule,book,\
    order,look,measure,test,find,see,tell,ask,prepare,compare,start,keep,put,write,set up";
/// Words that can open a sentence before an article without making it an instruction.
const OPENERS: &str = "in,on,at,by,for,with,without,under,above,below,after,before,from,over,once,when,\
    since,because,as,so,and,but,then,now,only,all,both,half,nice,okay,overall,however,also";
const PLANS: &str = "will,ll,going to,plan,plans,planned,planning,let s,should,need to,needs to,want to,\
    wants to,have to,tomorrow,next,first step,coming up,on the list,to do,todo,intend,hope,hoping,aim,\
    goal,scheduled for,like to,propose,whether";
const DOUBTS: &str = "maybe,perhaps,might,wonder,wondering,not sure,unsure,no idea,guess,suspect,\
    hypothesis,if,curious,could,yet,unclear,don t know,would";
const REPORTS: &str = "found,shows,showed,shown,confirms,confirmed,turns out,turned out,observed,measured,\
    revealed,reveals,indicates,indicate,proved,discovered,traced,because,caused,causes,cause,due to,\
    come from,comes from,came from,leads to,led to,results in,resulted,than,increases,increased,reduces,\
    reduced,improves,improved,raises,raised,lowers,lowered,drops,dropped,fell,rose,cut,cuts,doubles,\
    doubled,halved,prevents,correlates,associated,fixed,explains";
const ARRANGEMENTS: &str = "is in the,are in the,is on the,are on the,is at the,are at the,today,\
    yesterday,tonight,this morning,monday,tuesday,wednesday,thursday,friday,saturday,sunday";
const PERSONAL: &str = "i,me,my,you,your,thanks,thank,hi,hello,hey,sorry,okay,ok,morning";

impl Cues {
    pub fn of(sentence: &str) -> Self {
        let lower = sentence.to_lowercase();
        let words: Vec<&str> =
            lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let spaced = format!(" {} ", words.join(" "));
        let has = |phrases: &str| phrases.split(',').any(|phrase| spaced.contains(&format!(" {phrase} ")));
        let starts =
            |phrases: &str| phrases.split(',').any(|phrase| spaced.starts_with(&format!(" {phrase} ")));
        // An instruction such as "Grind the powder" has an uninflected first word and then an article.
        let is_order = matches!(words[..], [first, "the" | "a" | "an", ..] if !first.ends_with("ing") && !first.ends_with("ed") && !first.ends_with("ly"))
            && !starts(OPENERS);
        Self {
            asks: sentence.contains(['?', '？']) || starts(QUESTION_STARTS),
            plans: has(PLANS) || starts(ORDERS) || is_order,
            doubts: has(DOUBTS),
            reports: has(REPORTS),
            measures: words.iter().any(|word| word.starts_with(|c: char| c.is_ascii_digit())),
            arranges: has(ARRANGEMENTS),
            is_personal: has(PERSONAL),
            is_brief: words.len() < 5,
        }
    }
}
